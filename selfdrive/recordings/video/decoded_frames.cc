#include "selfdrive/recordings/video/decoded_frames.h"

#include "common/error.h"

namespace camwarp {
namespace {

std::optional<PixelFormat> native_format(int format) {
  if (format == AV_PIX_FMT_YUV420P || format == AV_PIX_FMT_YUVJ420P) return PixelFormat::kI420;
  if (format == AV_PIX_FMT_NV12) return PixelFormat::kNv12;
  if (format == AV_PIX_FMT_NV21) return PixelFormat::kNv21;
  return std::nullopt;
}

const AVPixFmtDescriptor& descriptor_of(const AVFrame& frame) {
  return *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
}

// Not RGB, a palette or grey.
bool is_yuv(const AVFrame& frame) {
  const AVPixFmtDescriptor& descriptor = descriptor_of(frame);
  return descriptor.nb_components >= 3 && (descriptor.flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL)) == 0;
}

ColorSpace color_of(const AVFrame& frame, const VideoOptions& options) {
  ColorSpace color = options.color;
  if (options.ignore_color_tags) return color;
  if (frame.color_range == AVCOL_RANGE_MPEG) color.range = ColorRange::kLimited;
  if (frame.color_range == AVCOL_RANGE_JPEG) color.range = ColorRange::kFull;
  switch (frame.colorspace) {
    case AVCOL_SPC_BT709:
      return {ColorMatrix::kBt709, color.range};
    case AVCOL_SPC_BT470BG:
    case AVCOL_SPC_SMPTE170M:
      return {ColorMatrix::kBt601, color.range};
    case AVCOL_SPC_UNSPECIFIED:
    case AVCOL_SPC_RESERVED:
    case AVCOL_SPC_RGB:  // The zero that some encoders leave in the tag of YUV video.
      return color;
    default:
      refuse(
          "camera \"{}\": the video's colour matrix is {}, and only BT.601 and BT.709 are read. Convert it first, as "
          "with `ffmpeg -vf scale=out_color_matrix=bt709 -colorspace bt709`.",
          options.camera, av_color_space_name(frame.colorspace));
  }
}

// Nothing unless the frame is 8-bit 4:2:0 with every plane in its first buffer.
std::optional<FrameLayout> layout_in_place(const AVFrame& frame) {
  const std::optional<PixelFormat> format = native_format(frame.format);
  if (!format || frame.buf[0] == nullptr || frame.buf[1] != nullptr) return std::nullopt;
  FrameLayout layout{{frame.width, frame.height}, *format};
  for (int plane = 0; plane < layout.plane_count(); ++plane) {
    if (frame.data[plane] < frame.buf[0]->data || frame.linesize[plane] <= 0) return std::nullopt;
    layout.planes[static_cast<size_t>(plane)] = {static_cast<size_t>(frame.data[plane] - frame.buf[0]->data),
                                                 static_cast<size_t>(frame.linesize[plane])};
  }
  return layout.end() <= frame.buf[0]->size ? std::optional(layout) : std::nullopt;
}

// I420 with the alignment and the slack after each plane that FFmpeg's vector code wants.
FrameLayout padded_layout(Size size) {
  constexpr size_t kAlignment = 128;
  const size_t stride = FFALIGN(static_cast<size_t>(size.width), kAlignment);
  const size_t u_offset = stride * static_cast<size_t>(size.height) + kAlignment;
  const size_t v_offset = u_offset + stride / 2 * static_cast<size_t>(size.half().height) + kAlignment;
  return {size, PixelFormat::kI420, {{{0, stride}, {u_offset, stride / 2}, {v_offset, stride / 2}}}};
}

size_t padded_bytes(const FrameLayout& layout) { return 2 * layout.planes[2].offset - layout.planes[1].offset; }

}  // namespace

void DecodedFrames::supply_buffers(AVCodecContext& decoder) {
  decoder.opaque = this;
  decoder.get_buffer2 = get_buffer;
#if LIBAVCODEC_VERSION_MAJOR < 60
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  decoder.thread_safe_callbacks = 1;  // Otherwise every decoding thread waits for ours to hand it a buffer.
#pragma GCC diagnostic pop
#endif
}

// FFmpeg calls this from its threads, but from one at a time.
int DecodedFrames::get_buffer(AVCodecContext* decoder, AVFrame* frame, int flags) {
  if (native_format(frame->format) != PixelFormat::kI420 || (decoder->codec->capabilities & AV_CODEC_CAP_DR1) == 0) {
    return avcodec_default_get_buffer2(decoder, frame, flags);
  }
  Size coded{frame->width, frame->height};
  std::array<int, AV_NUM_DATA_POINTERS> stride_alignment{};
  avcodec_align_dimensions2(decoder, &coded.width, &coded.height, stride_alignment.data());
  const FrameLayout layout = padded_layout(coded);

  auto& self = *static_cast<DecodedFrames*>(decoder->opaque);
  if (!self.pool_ || self.pool_buffer_bytes_ != padded_bytes(layout)) {
    self.pool_buffer_bytes_ = padded_bytes(layout);
    self.pool_.reset(av_buffer_pool_init(self.pool_buffer_bytes_, av_buffer_allocz));
  }
  frame->buf[0] = self.pool_ ? av_buffer_pool_get(self.pool_.get()) : nullptr;
  if (frame->buf[0] == nullptr) return AVERROR(ENOMEM);
  for (size_t plane = 0; plane < 3; ++plane) {
    frame->data[plane] = frame->buf[0]->data + layout.planes[plane].offset;
    frame->linesize[plane] = static_cast<int>(layout.planes[plane].stride);
  }
  frame->extended_data = frame->data;
  return 0;
}

Frame DecodedFrames::to_picture(AvPtr<AVFrame> frame) {
  const ColorSpace color = is_yuv(*frame) ? color_of(*frame, options_) : options_.color;
  Frame picture;
  if (const auto layout = layout_in_place(*frame); layout && layout->size == options_.size) {
    const std::span<const uint8_t> bytes(frame->buf[0]->data, frame->buf[0]->size);
    picture = {{}, *layout, {.bytes = bytes, .owner = std::shared_ptr<AVFrame>(std::move(frame))}};
  } else {
    picture = resample(*frame, color);
  }
  // swscale could change the matrix only by way of RGB, which clips.
  return color == options_.color ? picture : recolor(picture, color, options_.color);
}

// To I420 of the camera's size. YUV keeps its values; RGB and grey come out in `color`.
Frame DecodedFrames::resample(const AVFrame& frame, ColorSpace color) {
  const std::tuple input(frame.width, frame.height, frame.format, color);
  if (!scaler_ || input != scaler_input_) {
    scaler_input_ = input;
    scaler_ = av_own(sws_alloc_context());
    const auto set = [&](const char* name, int64_t value) { av_opt_set_int(scaler_.get(), name, value, 0); };
    const bool same_size = Size{frame.width, frame.height} == options_.size;
    // Bit-exact, so that the result does not depend on the CPU.
    set("sws_flags", (same_size ? SWS_AREA : SWS_BICUBIC) | SWS_BITEXACT | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INP);
    set("srcw", frame.width);
    set("srch", frame.height);
    set("src_format", frame.format);
    set("dstw", options_.size.width);
    set("dsth", options_.size.height);
    set("dst_format", AV_PIX_FMT_YUV420P);

    const AVPixFmtDescriptor& descriptor = descriptor_of(frame);
    // swscale takes the yuvj formats for full range whatever it is told.
    const int full_output =
        is_yuv(frame) ? std::string_view(descriptor.name).starts_with("yuvj") : color.range == ColorRange::kFull;
    const int full_input = is_yuv(frame) ? full_output : 1;
    set("src_range", full_input);
    set("dst_range", full_output);

    const Vec2 origin_px = chroma_origin_px(options_.chroma_siting);
    const auto position = [](double px) { return static_cast<int64_t>(px * 256); };
    set("dst_h_chr_pos", position(origin_px[0]));
    set("dst_v_chr_pos", position(origin_px[1]));
    if (descriptor.log2_chroma_w == 1) set("src_h_chr_pos", position(origin_px[0]));
    if (descriptor.log2_chroma_h == 1) set("src_v_chr_pos", position(origin_px[1]));

    if (sws_init_context(scaler_.get(), nullptr, nullptr) < 0) {
      scaler_.reset();
      refuse("camera \"{}\": cannot convert {}x{} {} frames to {}x{}", options_.camera, frame.width, frame.height,
             descriptor.name, options_.size.width, options_.size.height);
    }
    const int* matrix = sws_getCoefficients(color.matrix == ColorMatrix::kBt709 ? SWS_CS_ITU709 : SWS_CS_ITU601);
    constexpr int kOne = 1 << 16;
    sws_setColorspaceDetails(scaler_.get(), matrix, full_input, matrix, full_output, 0, kOne, kOne);
  }

  const FrameLayout layout = padded_layout(options_.size);
  std::vector<uint8_t> bytes(padded_bytes(layout));
  std::array<uint8_t*, 4> planes{};
  std::array<int, 4> strides{};
  for (size_t plane = 0; plane < 3; ++plane) {
    planes[plane] = &bytes[layout.planes[plane].offset];
    strides[plane] = static_cast<int>(layout.planes[plane].stride);
  }
  const int rows = sws_scale(scaler_.get(), frame.data, frame.linesize, 0, frame.height, planes.data(), strides.data());
  if (rows < 0) refuse("camera \"{}\": cannot convert a frame: {}", options_.camera, av_error_text(rows));
  return Frame::owning(std::move(bytes), layout);
}

}  // namespace camwarp
