#include "tools/media/video_writer.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <exception>
#include <optional>
#include <utility>

#include "common/clock.h"
#include "common/error.h"
#include "selfdrive/recordings/video/converter.h"
#include "selfdrive/recordings/video/ffmpeg.h"

namespace camwarp {
namespace {

constexpr AVRational kTimeBase = {1, 10'000};  // MPEG-4 takes none finer than 16 bits.
constexpr int64_t kTickNs = kNsPerSecond / kTimeBase.den;
constexpr ColorSpace kColor = {.matrix = ColorMatrix::kBt709};

// Where the muxer's bytes go. No exception may cross FFmpeg, so a failure is kept.
struct Destination {
  std::optional<AtomicFile> file;  // Else standard output.
  size_t position = 0;
  std::exception_ptr failure;

  int write(const uint8_t* data, int size) noexcept {
    std::string_view bytes(reinterpret_cast<const char*>(data), static_cast<size_t>(size));
    while (!file && !bytes.empty()) {
      const ssize_t count = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) return AVERROR(errno);
      bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
    }
    if (!file) return size;
    try {
      const size_t again = std::min(bytes.size(), file->size() - position);
      file->overwrite(position, bytes.substr(0, again));
      file->append(bytes.substr(again));
      position += bytes.size();
      return size;
    } catch (...) {
      failure = std::current_exception();
      return AVERROR(EIO);
    }
  }

  int64_t seek(int64_t offset, int whence) {
    if (whence != SEEK_SET || offset < 0 || std::cmp_greater(offset, file->size())) return AVERROR(EINVAL);
    position = static_cast<size_t>(offset);
    return offset;
  }
};

struct OutputDeleter {
  void operator()(AVFormatContext* output) const {
    if (output->pb != nullptr) av_freep(static_cast<void*>(&output->pb->buffer));
    avio_context_free(&output->pb);
    avformat_free_context(output);
  }
};

}  // namespace

bool is_video_name(const std::filesystem::path& path) { return av_match_ext(path.c_str(), "mp4,mov,mkv") != 0; }

struct VideoWriter::Impl {
  void check(int status) const {
    if (destination.failure) std::rethrow_exception(destination.failure);
    if (status < 0) throw std::runtime_error(fmt::format("cannot write video to {}: {}", name, av_error_text(status)));
  }

  void open_encoder(Size size) {
    const AVCodec* codec =
        destination.file ? avcodec_find_encoder_by_name("libx264") : avcodec_find_encoder(AV_CODEC_ID_RAWVIDEO);
    encoder = av_own(avcodec_alloc_context3(codec != nullptr ? codec : avcodec_find_encoder(AV_CODEC_ID_MPEG4)));
    encoder->width = size.width;
    encoder->height = size.height;
    encoder->pix_fmt = AV_PIX_FMT_YUV420P;
    encoder->colorspace = AVCOL_SPC_BT709;
    encoder->color_range = AVCOL_RANGE_MPEG;
    encoder->time_base = kTimeBase;
    encoder->framerate = av_d2q(kNsPerSecond / static_cast<double>(period_ns), kTimeBase.den);
    encoder->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    encoder->thread_count = 0;
    if (codec == nullptr) {
      encoder->flags |= AV_CODEC_FLAG_QSCALE;
    } else if (destination.file) {
      av_opt_set(encoder.get(), "preset", "veryfast", AV_OPT_SEARCH_CHILDREN);
      av_opt_set(encoder.get(), "crf", "18", AV_OPT_SEARCH_CHILDREN);
    }
    check(avcodec_open2(encoder.get(), nullptr, nullptr));
  }

  void open_output() {
    AVFormatContext* context = nullptr;
    check(avformat_alloc_output_context2(&context, nullptr, destination.file ? nullptr : "matroska", name.c_str()));
    output.reset(context);
    constexpr int kBufferBytes = 1 << 16;
    // FFmpeg 7 made the bytes const.
    const auto write = [](void* to, auto* data, int size) { return static_cast<Destination*>(to)->write(data, size); };
    const auto seek = [](void* to, int64_t at, int whence) { return static_cast<Destination*>(to)->seek(at, whence); };
    output->pb = avio_alloc_context(static_cast<uint8_t*>(av_malloc(kBufferBytes)), kBufferBytes, 1, &destination,
                                    nullptr, write, destination.file ? +seek : nullptr);
    AVStream* stream = avformat_new_stream(context, nullptr);
    if (output->pb == nullptr || stream == nullptr) throw std::bad_alloc();
    stream->time_base = kTimeBase;
    stream->avg_frame_rate = encoder->framerate;
    check(avcodec_parameters_from_context(stream->codecpar, encoder.get()));
    check(avformat_write_header(context, nullptr));
  }

  // Null ends the video. Returns FFmpeg's status of writing.
  int encode(const AVFrame* frame) {
    check(avcodec_send_frame(encoder.get(), frame));
    const AvPtr<AVPacket> packet = av_own(av_packet_alloc());
    int status = 0;
    while (status >= 0 && avcodec_receive_packet(encoder.get(), packet.get()) >= 0) {
      packet->duration = std::max<int64_t>(period_ns / kTickNs, 1);
      av_packet_rescale_ts(packet.get(), kTimeBase, output->streams[0]->time_base);
      status = av_write_frame(output.get(), packet.get());
    }
    if (status < 0 || destination.file) return status;
    status = av_write_frame(output.get(), nullptr);
    avio_flush(output->pb);
    return std::min(status, output->pb->error);
  }

  std::string name;
  int64_t period_ns = 0;
  Destination destination;
  Converter converter{ChromaSiting::kLeft};
  AvPtr<AVCodecContext> encoder;
  std::unique_ptr<AVFormatContext, OutputDeleter> output;
  int64_t last_time_ns = 0;
  int64_t shown_at_ns = 0;
};

VideoWriter::VideoWriter(const std::filesystem::path& path, int64_t period_ns, FileOptions options)
    : impl_(std::make_unique<Impl>()) {
  impl_->name = path == "-" ? "standard output" : path.string();
  impl_->period_ns = std::clamp(period_ns, kNsPerMs, kNsPerSecond);
  silence_ffmpeg();
  if (path != "-") {
    impl_->destination.file.emplace(path, options);
  } else if (::isatty(STDOUT_FILENO) == 1) {
    refuse("standard output is a terminal. Pipe the video to a player, as in `--out - | ffplay -`.");
  } else {
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  }
}

VideoWriter::~VideoWriter() = default;

bool VideoWriter::write(const Frame& rgb, int64_t time_ns) {
  Impl& video = *impl_;
  if (!video.encoder) {
    video.open_encoder({rgb.layout.size.half().width * 2, rgb.layout.size.half().height * 2});
    video.open_output();
  } else {
    // A camera that restarts may take its clock anywhere.
    constexpr uint64_t kLongestPauseNs = 5 * kNsPerSecond;
    const uint64_t step_ns = static_cast<uint64_t>(time_ns) - static_cast<uint64_t>(video.last_time_ns);
    video.shown_at_ns += step_ns > kLongestPauseNs ? video.period_ns : std::max<int64_t>(step_ns, kNsPerMs);
  }
  video.last_time_ns = time_ns;

  const Size size = {video.encoder->width, video.encoder->height};
  const Frame picture = video.converter.convert(rgb, kColor, size, PixelFormat::kI420, kColor);
  const AvPtr<AVFrame> frame = av_own(av_frame_alloc());
  frame->width = size.width;
  frame->height = size.height;
  frame->format = AV_PIX_FMT_YUV420P;
  frame->pts = video.shown_at_ns / kTickNs;
  frame->quality = 2 * FF_QP2LAMBDA;  // For MPEG-4.
  for (size_t plane = 0; plane < 3; ++plane) {
    frame->data[plane] = const_cast<uint8_t*>(&picture.buffer.bytes[picture.layout.planes[plane].offset]);
    frame->linesize[plane] = static_cast<int>(picture.layout.planes[plane].stride);
  }
  const int status = video.encode(frame.get());
  if (status == AVERROR(EPIPE)) return false;
  video.check(status);
  return true;
}

void VideoWriter::commit() {
  Impl& video = *impl_;
  const int status = video.encode(nullptr), trailer_status = av_write_trailer(video.output.get());
  if (!video.destination.file) return;
  video.check(std::min(status, trailer_status));
  video.destination.file->commit();
}

}  // namespace camwarp
