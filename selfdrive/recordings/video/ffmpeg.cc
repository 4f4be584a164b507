#include "selfdrive/recordings/video/ffmpeg.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

namespace camwarp {
namespace {

struct AvFormat {
  PixelFormat ours;
  AVPixelFormat theirs;
};
constexpr auto kAvFormats = std::to_array<AvFormat>({
    {PixelFormat::kNv12, AV_PIX_FMT_NV12},
    {PixelFormat::kNv21, AV_PIX_FMT_NV21},
    {PixelFormat::kI420, AV_PIX_FMT_YUV420P},
    {PixelFormat::kUyvy, AV_PIX_FMT_UYVY422},
    {PixelFormat::kYuyv, AV_PIX_FMT_YUYV422},
    {PixelFormat::kRgb, AV_PIX_FMT_RGB24},
    {PixelFormat::kBgr, AV_PIX_FMT_BGR24},
    {PixelFormat::kRgba, AV_PIX_FMT_RGBA},
    {PixelFormat::kBgra, AV_PIX_FMT_BGRA},
    {PixelFormat::kMono, AV_PIX_FMT_GRAY8},
});
static_assert(kAvFormats.size() == kPixelFormats.size());

struct Listeners {
  std::mutex mutex;
  std::set<const void*> all;
};

// Never destroyed: a decoder's threads may still log while the process exits.
Listeners& listeners() {
  static Listeners& instance = *new Listeners;
  return instance;
}

const void* opaque_of(void* context) {
  const AVClass* kind = context == nullptr ? nullptr : *static_cast<const AVClass**>(context);
  if (kind == avcodec_get_class()) return static_cast<AVCodecContext*>(context)->opaque;
  return kind == avformat_get_class() ? static_cast<AVFormatContext*>(context)->opaque : nullptr;
}

}  // namespace

std::string av_error_text(int code) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  av_strerror(code, text.data(), text.size());
  return text.data();
}

void silence_ffmpeg() {
  static std::once_flag once;
  std::call_once(once, av_log_set_level, AV_LOG_QUIET);
}

LogListener::LogListener(std::function<void(int, std::string_view)> hear) : hear_(std::move(hear)) {
  silence_ffmpeg();
  static std::once_flag once;
  std::call_once(once, av_log_set_callback, dispatch);
  const std::lock_guard lock(listeners().mutex);
  listeners().all.insert(this);
}

LogListener::~LogListener() {
  const std::lock_guard lock(listeners().mutex);
  listeners().all.erase(this);
}

void LogListener::dispatch(void* context, int level, const char* message, va_list arguments) {
  if (const void* opaque = opaque_of(context)) {
    const std::lock_guard lock(listeners().mutex);
    if (listeners().all.contains(opaque)) return static_cast<const LogListener*>(opaque)->hear_(level, message);
  }
  av_log_default_callback(context, level, message, arguments);
}

AVPixelFormat av_format_of(PixelFormat format) {
  return std::ranges::find(kAvFormats, format, &AvFormat::ours)->theirs;
}

std::optional<PixelFormat> our_format_of(AVPixelFormat format) {
  if (format == AV_PIX_FMT_YUVJ420P) return PixelFormat::kI420;
  for (const AvFormat& row : kAvFormats) {
    if (row.theirs == format) return row.ours;
  }
  return std::nullopt;
}

ColorModel model_of(AVPixelFormat format) {
  const AVPixFmtDescriptor& descriptor = *av_pix_fmt_desc_get(format);
  if ((descriptor.flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL)) != 0) return ColorModel::kRgb;
  return descriptor.nb_components >= 3 ? ColorModel::kYuv : ColorModel::kMono;
}

const int32_t* display_matrix_of(const AVStream& stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
  const AVPacketSideData* side = av_packet_side_data_get(
      stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
  const uint8_t* bytes = side == nullptr ? nullptr : side->data;
#else
  const uint8_t* bytes = av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, nullptr);
#endif
  return reinterpret_cast<const int32_t*>(bytes);
}

int64_t index_entries_of(const AVStream& stream) {
#if LIBAVFORMAT_VERSION_MAJOR >= 59
  return avformat_index_get_entries_count(&stream);
#else
  return stream.nb_index_entries;
#endif
}

std::optional<Field> first_field_of(const AVFrame& frame) {
#ifdef AV_FRAME_FLAG_INTERLACED
  if ((frame.flags & AV_FRAME_FLAG_INTERLACED) == 0) return std::nullopt;
  return (frame.flags & AV_FRAME_FLAG_TOP_FIELD_FIRST) != 0 ? Field::kTop : Field::kBottom;
#else
  if (frame.interlaced_frame == 0) return std::nullopt;
  return frame.top_field_first != 0 ? Field::kTop : Field::kBottom;
#endif
}

}  // namespace camwarp
