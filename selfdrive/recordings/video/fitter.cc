#include "selfdrive/recordings/video/fitter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "common/log.h"
#include "selfdrive/recordings/video/ffmpeg.h"

namespace camwarp {
namespace {

constexpr int kWideBits = 16;

bool differ(double a, double b, double share) { return std::abs(a / b - 1) > share; }

AVPixelFormat format_of(const AVFrame& frame) { return static_cast<AVPixelFormat>(frame.format); }

// Nothing unless the frame is in one of our formats, with every plane in its first buffer.
std::optional<FrameLayout> layout_in_place(const AVFrame& frame) {
  const std::optional<PixelFormat> format = our_format_of(format_of(frame));
  if (!format || frame.buf[0] == nullptr || frame.buf[1] != nullptr) return std::nullopt;
  FrameLayout layout{{frame.width, frame.height}, *format};
  for (int plane = 0; plane < layout.plane_count(); ++plane) {
    if (frame.data[plane] < frame.buf[0]->data || frame.linesize[plane] <= 0) return std::nullopt;
    layout.planes[static_cast<size_t>(plane)] = {static_cast<size_t>(frame.data[plane] - frame.buf[0]->data),
                                                 static_cast<size_t>(frame.linesize[plane])};
  }
  return layout.end() <= static_cast<size_t>(frame.buf[0]->size) ? std::optional(layout) : std::nullopt;
}

// Grey or RGB in 16-bit words, which is how sensors' 10, 12 and 14 bits are saved too.
bool has_wide_samples(const AVFrame& frame) {
  const AVPixFmtDescriptor& descriptor = *av_pix_fmt_desc_get(format_of(frame));
  return model_of(format_of(frame)) != ColorModel::kYuv && descriptor.comp[0].depth == kWideBits &&
         (descriptor.flags & AV_PIX_FMT_FLAG_FLOAT) == 0;
}

}  // namespace

PictureFitter::PictureFitter(VideoOptions options)
    : options_(std::move(options)), converter_(options_.chroma_siting), bits_(options_.keys.bits) {}

Orientation PictureFitter::orientation_of(const PictureTags& tags) const {
  return options_.keys.keep_orientation ? Orientation{} : tags.orientation;
}

void PictureFitter::check_size(Size stored, const PictureTags& tags, std::string_view name) {
  if (stored.width > kMaxSidePx || stored.height > kMaxSidePx) {
    refuse("{} is {}x{}; the limit is {} pixels a side", name, stored.width, stored.height, kMaxSidePx);
  }
  const Size wanted = options_.size;
  if (wanted == Size{}) return;
  const Orientation orientation = orientation_of(tags);
  const Size size = orientation.of(stored);
  const double tagged_aspect = orientation.transpose ? 1 / tags.pixel_aspect : tags.pixel_aspect;
  // Some encoders make up for a size that was rounded to even numbers, which nobody means as a shape.
  const bool is_anamorphic = !options_.keys.keep_pixel_shape && differ(tagged_aspect, 1, 0.01);
  const double aspect = is_anamorphic ? tagged_aspect : 1;
  const Size shown = {static_cast<int>(std::lround(size.width * aspect)), size.height};

  if (size == wanted) {
    if (!is_anamorphic || !differ(aspect, options_.pixel_aspect, 0.03)) return;
    refuse(
        "the pixels of {} are not square: players show its {}x{} as {}x{}. Give camera \"{}\" that size, or, if its "
        "lens or model is for the stored picture, `video: {{pixels: stored}}`.",
        name, size.width, size.height, shown.width, shown.height, options_.camera);
  }
  const double stretch = size.width * aspect * wanted.height / (1.0 * size.height * wanted.width);
  const bool keeps_one_side = size.width == wanted.width || size.height == wanted.height;
  if (is_anamorphic && keeps_one_side && !differ(stretch, 1, 0.005)) return;
  if (stored == wanted && !options_.scale) {
    refuse(
        "camera \"{}\" is {}x{} but {} is tagged to be turned, and is then {}x{}. Give the camera that size, or, if "
        "its lens was calibrated on the stored picture, `video: {{orientation: stored}}`.",
        options_.camera, wanted.width, wanted.height, name, size.width, size.height);
  }
  if (!options_.scale) {
    refuse(
        "camera \"{}\" is {}x{} but {} is {}x{}. Add --scale to scale it, or set the camera's size and lens to match.",
        options_.camera, wanted.width, wanted.height, name, shown.width, shown.height);
  }
  if (differ(stretch, 1, 0.05) && !std::exchange(told_of_stretch_, true)) {
    log_warning("{} is {}x{}, and is stretched to the other shape of camera \"{}\", {}x{}", name, shown.width,
                shown.height, options_.camera, wanted.width, wanted.height);
  }
}

Frame PictureFitter::fit(Frame picture, const PictureTags& tags, std::string_view name) {
  check_size(picture.layout.size, tags, name);
  if (tags.first_field && options_.keys.deinterlace) picture = only_field(picture, *tags.first_field);
  if (const Orientation orientation = orientation_of(tags); orientation != Orientation{}) {
    if (!can_turn(picture.layout, orientation)) picture = without_yuv(picture, tags.color, PixelFormat::kRgb);
    picture = turned(picture, orientation);
  }
  const Size size = options_.size == Size{} ? picture.layout.size : options_.size;
  return converter_.convert(picture, tags.color, size, options_.format, options_.color);
}

Frame PictureFitter::fit(const std::shared_ptr<const AVFrame>& picture, PictureTags tags, std::string_view name) {
  check_size({picture->width, picture->height}, tags, name);
  tags.color = color_of(*picture, name);
  if (const std::optional<FrameLayout> layout = layout_in_place(*picture)) {
    const std::span<const uint8_t> bytes(picture->buf[0]->data, static_cast<size_t>(picture->buf[0]->size));
    return fit({{}, *layout, {.bytes = bytes, .owner = picture}}, tags, name);
  }
  if (has_wide_samples(*picture)) return fit(to_eight_bits(*picture, name), tags, name);
  return fit(converter_.convert(*picture, tags.color, format_between(*picture, tags)), tags, name);
}

ColorSpace PictureFitter::color_of(const AVFrame& frame, std::string_view name) const {
  ColorSpace color = options_.color;
  if (options_.ignore_color_tags) return color;
  if (frame.color_trc == AVCOL_TRC_SMPTE2084 || frame.color_trc == AVCOL_TRC_ARIB_STD_B67) {
    refuse(
        "{} is HDR ({}), which would look washed out. Convert it first, as with `ffmpeg -i IN -vf "
        "zscale=t=linear,format=gbrpf32le,zscale=p=bt709,tonemap=hable:desat=0,zscale=t=bt709:m=bt709:r=tv "
        "-pix_fmt yuv420p -colorspace bt709 OUT.mp4`.",
        name, frame.color_trc == AVCOL_TRC_SMPTE2084 ? "PQ" : "HLG");
  }
  if (model_of(format_of(frame)) != ColorModel::kYuv) return color;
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
          "the colour matrix of {} is {}, and only BT.601 and BT.709 are read. Convert it first, as with `ffmpeg -i IN "
          "-vf colorspace=all=bt709 -pix_fmt yuv420p OUT.mp4`.",
          name, av_color_space_name(frame.colorspace));
  }
}

// The one of our formats that loses the least of what the camera's format can hold.
PixelFormat PictureFitter::format_between(const AVFrame& frame, const PictureTags& tags) const {
  const AVPixFmtDescriptor& descriptor = *av_pix_fmt_desc_get(format_of(frame));
  const PixelFormatInfo& wanted = info_of(options_.format);
  const ColorModel model = model_of(format_of(frame));
  if (model != ColorModel::kYuv) {
    const bool has_alpha = (descriptor.flags & AV_PIX_FMT_FLAG_ALPHA) != 0;
    if (has_alpha && wanted.model == ColorModel::kRgb) return PixelFormat::kRgba;
    return model == ColorModel::kMono ? PixelFormat::kMono : PixelFormat::kRgb;
  }
  const Subsampling chroma = {1 << descriptor.log2_chroma_w, 1 << descriptor.log2_chroma_h};
  if (chroma == k420 || wanted.model == ColorModel::kMono) return PixelFormat::kI420;
  // Fields must be parted before their chroma rows are mixed.
  if (wanted.chroma == k420 && !tags.first_field) return PixelFormat::kI420;
  return chroma == k422 || wanted.model == ColorModel::kYuv ? PixelFormat::kUyvy : PixelFormat::kRgb;
}

Frame PictureFitter::to_eight_bits(const AVFrame& frame, std::string_view name) {
  const AVPixFmtDescriptor& descriptor = *av_pix_fmt_desc_get(format_of(frame));
  const bool is_grey = model_of(format_of(frame)) == ColorModel::kMono;
  const auto layout =
      FrameLayout::packed({frame.width, frame.height}, is_grey ? PixelFormat::kMono : PixelFormat::kRgb);
  std::vector<uint8_t> bytes(layout.end());
  std::vector<uint16_t> row(static_cast<size_t>(frame.width));
  std::array<const uint8_t*, 4> planes = {frame.data[0], frame.data[1], frame.data[2], frame.data[3]};
  const int shift = bits_.value_or(kWideBits) - 8;
  uint16_t highest = 0;
  for (int channel = 0; channel < info_of(layout.format).channel_count(); ++channel) {
    const ChannelLayout out(layout, channel);
    for (int y = 0; y < frame.height; ++y) {
      av_read_image_line(row.data(), planes.data(), frame.linesize, &descriptor, 0, y, channel, frame.width, 0);
      highest = std::max(highest, std::ranges::max(row));
      for (int x = 0; x < frame.width; ++x) bytes[out.offset_of(x, y)] = static_cast<uint8_t>(row[x] >> shift);
    }
  }
  const int used = static_cast<int>(std::bit_width(highest));
  if (bits_ && used > *bits_) {
    refuse("{} holds values up to {}, which take more than the {} bits of `video: {{bits}}`", name, highest, *bits_);
  }
  // One bright picture shows that later dark ones are just dark.
  constexpr int kMostSensorBits = 14;
  if (used > kMostSensorBits && !bits_) bits_ = kWideBits;
  if (!bits_ && highest > 0) {
    refuse(
        "{} has 16 bits a sample but no value above {}, so it would be nearly black. Say how many bits are in use, as "
        "in `video: {{bits: {}}}`, or 16 if it is just dark.",
        name, highest, std::max(8, used + used % 2));
  }
  return Frame::owning(std::move(bytes), layout);
}

}  // namespace camwarp
