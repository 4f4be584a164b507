#include "selfdrive/recordings/video/image.h"

#include <algorithm>
#include <array>
#include <string>

#include "common/files.h"
#include "selfdrive/recordings/video/exif.h"
#include "selfdrive/recordings/video/ffmpeg.h"
#include "selfdrive/recordings/video/jpeg.h"

namespace camwarp {
namespace {

using namespace std::string_view_literals;

struct ImageKind {
  const char* extensions;
  std::string_view magic;  // Empty where only the extension tells.
  AVCodecID codec;
};

constexpr auto kImageKinds = std::to_array<ImageKind>({
    {"jpg,jpeg,jpe,jfif", "\xff\xd8", AV_CODEC_ID_MJPEG},
    {"png", "\x89PNG", AV_CODEC_ID_PNG},
    {"bmp", "BM", AV_CODEC_ID_BMP},
    {"tif,tiff", "II*\0"sv, AV_CODEC_ID_TIFF},
    {"tif,tiff", "MM\0*"sv, AV_CODEC_ID_TIFF},
    {"webp", "RIFF", AV_CODEC_ID_WEBP},
    {"pbm", "P4", AV_CODEC_ID_PBM},
    {"pgm,pnm", "P5", AV_CODEC_ID_PGM},
    {"ppm", "P6", AV_CODEC_ID_PPM},
    {"pam", "P7", AV_CODEC_ID_PAM},
    {"jp2,j2k", "", AV_CODEC_ID_JPEG2000},
    {"tga", "", AV_CODEC_ID_TARGA},
    {"dpx", "", AV_CODEC_ID_DPX},
});

const ImageKind* kind_by_name(const std::string& name) {
  const auto* kind = std::ranges::find_if(
      kImageKinds, [&](const ImageKind& known) { return av_match_ext(name.c_str(), known.extensions) != 0; });
  return kind == kImageKinds.end() ? nullptr : kind;
}

AVCodecID codec_of(std::span<const uint8_t> bytes, std::string_view name) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  for (const ImageKind& kind : kImageKinds) {
    if (!kind.magic.empty() && text.starts_with(kind.magic)) return kind.codec;
  }
  const ImageKind* kind = kind_by_name(std::string(name));
  if (kind == nullptr) refuse_damaged("{} is not an image of a known kind, such as JPEG or PNG", name);
  return kind->codec;
}

// What a decoder is asked to make room for, and whether it logged an error.
struct DecoderWatch : LogListener {
  explicit DecoderWatch(Size largest)
      : LogListener([this](int level, std::string_view) { complained = complained || level <= AV_LOG_ERROR; }),
        limit(largest) {}

  Size limit;  // Either way round.
  Size refused;
  bool complained = false;

  static int get_buffer(AVCodecContext* decoder, AVFrame* frame, int flags) {
    auto& watch = static_cast<DecoderWatch&>(*static_cast<LogListener*>(decoder->opaque));
    const Size size = {decoder->width, decoder->height};
    if (size.area() <= watch.limit.area()) return avcodec_default_get_buffer2(decoder, frame, flags);
    watch.refused = size;
    return AVERROR(ENOMEM);
  }
};

Frame packed(const Frame& frame, PixelFormat format) {
  const FrameLayout layout = FrameLayout::packed(frame.layout.size, format);
  if (frame.layout == layout && frame.buffer.bytes.size() == layout.end()) return frame;
  return Frame::owning(packed_bytes(frame, format), layout);
}

}  // namespace

Frame ImageDecoder::decode(std::span<const uint8_t> bytes, std::string_view name) {
  if (bytes.empty()) refuse_damaged("{} is empty", name);
  if (bytes.size() > kMaxFrameBytes) refuse("{} is past the limit of {} bytes", name, kMaxFrameBytes);
  const PictureTags tags = {.orientation = exif_orientation(bytes)};
  const auto check_size = [&](Size size) { fitter_.check_size(size, tags, name); };
  const AVCodecID id = codec_of(bytes, name);
  if (id == AV_CODEC_ID_MJPEG) return fitter_.fit(decode_jpeg(bytes, name, check_size), tags, name);

  const AVCodec* codec = avcodec_find_decoder(id);
  if (codec == nullptr) refuse_damaged("cannot read {}: FFmpeg has no {} decoder", name, avcodec_get_name(id));
  DecoderWatch watch(size_ == Size{} ? Size{kMaxSidePx, kMaxSidePx} : size_);
  const AvPtr<AVCodecContext> decoder = av_own(avcodec_alloc_context3(codec));
  // Told to be strict, the TIFF decoder refuses every tag that it does not know. Otherwise it only logs a bad strip.
  const bool is_strict = id != AV_CODEC_ID_TIFF;
  if (is_strict) decoder->err_recognition = AV_EF_CRCCHECK | AV_EF_EXPLODE;
  decoder->opaque = static_cast<LogListener*>(&watch);
  decoder->get_buffer2 = DecoderWatch::get_buffer;
  const AvPtr<AVPacket> packet = av_own(av_packet_alloc());
  if (av_new_packet(packet.get(), static_cast<int>(bytes.size())) < 0) throw std::bad_alloc();
  std::ranges::copy(bytes, packet->data);

  AvPtr<AVFrame> frame = av_own(av_frame_alloc());
  int result = avcodec_open2(decoder.get(), codec, nullptr);
  if (result >= 0) result = avcodec_send_packet(decoder.get(), packet.get());
  if (result >= 0) result = avcodec_receive_frame(decoder.get(), frame.get());
  if (watch.refused != Size{}) check_size(watch.refused);
  if (result < 0 || frame->decode_error_flags != 0 || (watch.complained && !is_strict)) {
    refuse_damaged("{} is damaged or cut short", name);
  }
  return fitter_.fit(std::shared_ptr<const AVFrame>(std::move(frame)), tags, name);
}

Frame ImageDecoder::load(const std::filesystem::path& path) {
  std::string file;
  try {
    file = read_file(path, kMaxFrameBytes);
  } catch (const InputError& error) {
    throw DamagedVideo(error.what());
  }
  return decode({reinterpret_cast<const uint8_t*>(file.data()), file.size()}, path.string());
}

Frame load_image(const std::filesystem::path& path, PixelFormat format, const VideoKeys& keys, ColorSpace color) {
  return packed(ImageDecoder({.format = format, .color = color, .keys = keys}).load(path), format);
}

Frame decode_image(std::span<const uint8_t> bytes, PixelFormat format, const VideoKeys& keys, ColorSpace color) {
  return packed(ImageDecoder({.format = format, .color = color, .keys = keys}).decode(bytes), format);
}

bool is_image_name(const std::filesystem::path& path) { return kind_by_name(path.filename()) != nullptr; }

}  // namespace camwarp
