#include "selfdrive/recordings/video/decoder.h"

#include <algorithm>

#include "selfdrive/recordings/video/video.h"

namespace camwarp {
namespace {

// I420 with the alignment and the slack after each plane that FFmpeg's vector code wants.
FrameLayout padded_layout(Size size) {
  constexpr size_t kRowAlignment = 128;
  const size_t stride = FFALIGN(static_cast<size_t>(size.width), kRowAlignment);
  const size_t u_offset = stride * static_cast<size_t>(size.height) + kRowAlignment;
  const size_t v_offset = u_offset + stride / 2 * static_cast<size_t>(size.half().height) + kRowAlignment;
  return {size, PixelFormat::kI420, {{{0, stride}, {u_offset, stride / 2}, {v_offset, stride / 2}}}};
}

size_t padded_bytes(const FrameLayout& layout) { return 2 * layout.planes[2].offset - layout.planes[1].offset; }

}  // namespace

Decoder::Decoder(const AVCodecParameters& parameters, bool with_threads, const std::string& name)
    : codec_id_(parameters.codec_id), hooks_([this](int level, std::string_view message) {
        if (is_damage(level, message)) damaged_ = true;
      }) {
  const AVCodec* codec = avcodec_find_decoder(codec_id_);
  if (codec == nullptr) refuse_damaged("cannot read {}: FFmpeg has no {} decoder", name, avcodec_get_name(codec_id_));
  context_ = av_own(avcodec_alloc_context3(codec));
  int result = avcodec_parameters_to_context(context_.get(), &parameters);
  context_->thread_count = with_threads ? 0 : 1;
  context_->opaque = static_cast<LogListener*>(&hooks_);
  context_->get_buffer2 = get_buffer;
#if LIBAVCODEC_VERSION_MAJOR < 60
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  context_->thread_safe_callbacks = 1;  // Otherwise every decoding thread waits for ours to hand it a buffer.
#pragma GCC diagnostic pop
#endif
  if (result >= 0) result = avcodec_open2(context_.get(), codec, nullptr);
  if (result < 0) refuse_damaged("cannot decode {}: {}", name, av_error_text(result));
  damaged_ = false;
}

bool Decoder::is_damage(int level, std::string_view message) const {
  const auto says = [&](std::string_view words) { return message.find(words) != std::string_view::npos; };
  if (message.starts_with("concealing")) return true;
  // H.264 logs errors over sound streams of many cameras, and covers a lost frame with a mere debug line.
  if (codec_id_ == AV_CODEC_ID_H264) {
    return says("error while decoding MB") || says("decode_slice_header error") || says("Missing reference picture") ||
           says("reference picture missing") || (says("Frame num gap") && !at_key_frame_);
  }
  // Such as HEVC's "Could not find ref". Broken notes beside the picture do it no harm.
  return level <= AV_LOG_ERROR && std::ranges::none_of(std::array{"SEI", "VUI", "VPS", "APP"}, says);
}

void Decoder::send(const AVPacket* packet) {
  at_key_frame_ = !has_threads() && packet != nullptr && (packet->flags & AV_PKT_FLAG_KEY) != 0;
  if (avcodec_send_packet(context_.get(), packet) < 0) damaged_ = true;
}

AvPtr<AVFrame> Decoder::receive() {
  constexpr int kMostFailures = 64;  // One for each thread. A decoder that fails for ever must not hold us.
  AvPtr<AVFrame> frame = av_own(av_frame_alloc());
  for (int failures = 0; failures < kMostFailures; ++failures) {
    const int result = avcodec_receive_frame(context_.get(), frame.get());
    if (result >= 0) return frame;
    if (result == AVERROR(EAGAIN) || result == AVERROR_EOF) break;
    damaged_ = true;
  }
  return nullptr;
}

// FFmpeg calls this from its threads, but from one at a time.
int Decoder::get_buffer(AVCodecContext* context, AVFrame* frame, int flags) {
  if (our_format_of(static_cast<AVPixelFormat>(frame->format)) != PixelFormat::kI420 ||
      (context->codec->capabilities & AV_CODEC_CAP_DR1) == 0) {
    return avcodec_default_get_buffer2(context, frame, flags);
  }
  Size coded{frame->width, frame->height};
  std::array<int, AV_NUM_DATA_POINTERS> stride_alignment{};
  avcodec_align_dimensions2(context, &coded.width, &coded.height, stride_alignment.data());
  const FrameLayout layout = padded_layout(coded);

  auto& hooks = static_cast<Hooks&>(*static_cast<LogListener*>(context->opaque));
  if (!hooks.pool || hooks.pool_buffer_bytes != padded_bytes(layout)) {
    hooks.pool_buffer_bytes = padded_bytes(layout);
    hooks.pool.reset(av_buffer_pool_init(hooks.pool_buffer_bytes, av_buffer_allocz));
  }
  frame->buf[0] = hooks.pool ? av_buffer_pool_get(hooks.pool.get()) : nullptr;
  if (frame->buf[0] == nullptr) return AVERROR(ENOMEM);
  for (size_t plane = 0; plane < 3; ++plane) {
    frame->data[plane] = frame->buf[0]->data + layout.planes[plane].offset;
    frame->linesize[plane] = static_cast<int>(layout.planes[plane].stride);
  }
  frame->extended_data = frame->data;
  return 0;
}

}  // namespace camwarp
