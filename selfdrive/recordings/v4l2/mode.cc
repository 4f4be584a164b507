#include "selfdrive/recordings/v4l2/mode.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/text.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {
namespace {

constexpr double kUsualRateHz = 30;
// With no rate asked for, a slower format gives way to a faster one.
constexpr double kFluentRateHz = 20;
// 29.97 Hz will do for 30.
constexpr double kRateTolerance = 0.01;
constexpr uint32_t kMostListed = 64;

struct KnownFormat {
  uint32_t fourcc;
  std::optional<PixelFormat> format;  // Nothing for JPEG.
};

// Best first: those that need no copy, by size; those of several buffers; those that need decoding; grey.
constexpr auto kKnownFormats = std::to_array<KnownFormat>({
    {V4L2_PIX_FMT_NV12, PixelFormat::kNv12},
    {V4L2_PIX_FMT_NV21, PixelFormat::kNv21},
    {V4L2_PIX_FMT_YUV420, PixelFormat::kI420},
    {V4L2_PIX_FMT_UYVY, PixelFormat::kUyvy},
    {V4L2_PIX_FMT_YUYV, PixelFormat::kYuyv},
    {V4L2_PIX_FMT_RGB24, PixelFormat::kRgb},
    {V4L2_PIX_FMT_BGR24, PixelFormat::kBgr},
    {V4L2_PIX_FMT_RGBX32, PixelFormat::kRgba},
    {V4L2_PIX_FMT_RGBA32, PixelFormat::kRgba},
    {V4L2_PIX_FMT_XBGR32, PixelFormat::kBgra},  // Named for a little-endian word: blue comes first.
    {V4L2_PIX_FMT_ABGR32, PixelFormat::kBgra},
    {V4L2_PIX_FMT_NV12M, PixelFormat::kNv12},
    {V4L2_PIX_FMT_NV21M, PixelFormat::kNv21},
    {V4L2_PIX_FMT_YUV420M, PixelFormat::kI420},
    {V4L2_PIX_FMT_MJPEG, std::nullopt},
    {V4L2_PIX_FMT_JPEG, std::nullopt},
    {V4L2_PIX_FMT_GREY, PixelFormat::kMono},
});

std::string fourcc_text(uint32_t fourcc) {
  std::string text;
  for (int shift = 0; shift < 32; shift += 8) text += static_cast<char>(fourcc >> shift & 0x7f);
  return printable(text.substr(0, text.find(' ')));
}

std::vector<uint32_t> offered_formats(const V4l2Device& device) {
  std::vector<uint32_t> offered;
  for (v4l2_fmtdesc each{.type = device.buffer_type()}; each.index < 256 && device.ask(VIDIOC_ENUM_FMT, &each);
       ++each.index) {
    offered.push_back(each.pixelformat);
  }
  return offered;
}

std::string offered_sizes(const V4l2Device& device, uint32_t fourcc) {
  std::vector<std::string> sizes;
  for (v4l2_frmsizeenum each{.pixel_format = fourcc};
       each.index < kMostListed && device.ask(VIDIOC_ENUM_FRAMESIZES, &each); ++each.index) {
    const v4l2_frmsize_stepwise& range = each.stepwise;
    sizes.push_back(each.type == V4L2_FRMSIZE_TYPE_DISCRETE
                        ? fmt::format("{}x{}", each.discrete.width, each.discrete.height)
                        : fmt::format("{}x{} to {}x{} in steps of {}x{}", range.min_width, range.min_height,
                                      range.max_width, range.max_height, range.step_width, range.step_height));
  }
  return fmt::format("{}", fmt::join(sizes, ", "));
}

// The driver's answer in the multi-planar form, whichever it speaks.
std::optional<v4l2_pix_format_mplane> set_format(const V4l2Device& device, uint32_t fourcc, Size size, size_t stride) {
  v4l2_format format{.type = device.buffer_type()};
  const auto fill = [&](auto& picture) {
    picture = {};
    picture.width = static_cast<uint32_t>(size.width);
    picture.height = static_cast<uint32_t>(size.height);
    picture.pixelformat = fourcc;
    picture.field = V4L2_FIELD_NONE;
  };
  if (device.is_multi_planar()) {
    fill(format.fmt.pix_mp);
    format.fmt.pix_mp.plane_fmt[0].bytesperline = static_cast<uint32_t>(stride);
  } else {
    fill(format.fmt.pix);
    format.fmt.pix.bytesperline = static_cast<uint32_t>(stride);
  }
  if (!device.ask(VIDIOC_S_FMT, &format)) return std::nullopt;
  if (device.is_multi_planar()) return format.fmt.pix_mp;
  const v4l2_pix_format& single = format.fmt.pix;
  v4l2_pix_format_mplane answer{single.width, single.height, single.pixelformat, single.field, single.colorspace};
  answer.plane_fmt[0] = {single.sizeimage, single.bytesperline};
  answer.num_planes = 1;
  answer.ycbcr_enc = static_cast<uint8_t>(single.ycbcr_enc);
  answer.quantization = static_cast<uint8_t>(single.quantization);
  return answer;
}

std::optional<double> set_rate(const V4l2Device& device, double rate_hz) {
  v4l2_streamparm setting{.type = device.buffer_type()};
  setting.parm.capture.timeperframe = {1000, static_cast<uint32_t>(std::lround(rate_hz * 1000))};
  if (!device.ask(VIDIOC_S_PARM, &setting) && !device.ask(VIDIOC_G_PARM, &setting)) return std::nullopt;
  const v4l2_fract period_s = setting.parm.capture.timeperframe;
  if (period_s.numerator == 0 || period_s.denominator == 0) return std::nullopt;
  return static_cast<double>(period_s.denominator) / period_s.numerator;
}

// Throws InputError for colours that would be misread.
std::optional<ColorSpace> color_of(const v4l2_pix_format_mplane& picture, ColorModel model) {
  const uint32_t space = picture.colorspace;
  if (space == V4L2_COLORSPACE_DEFAULT) return std::nullopt;
  const bool is_rgb = model == ColorModel::kRgb;
  const uint32_t matrix =
      picture.ycbcr_enc == V4L2_YCBCR_ENC_DEFAULT ? uint32_t{V4L2_MAP_YCBCR_ENC_DEFAULT(space)} : picture.ycbcr_enc;
  const uint32_t stated_range = picture.quantization == V4L2_QUANTIZATION_DEFAULT
                                    ? uint32_t{V4L2_MAP_QUANTIZATION_DEFAULT(is_rgb, space, matrix)}
                                    : picture.quantization;
  const ColorRange range = stated_range == V4L2_QUANTIZATION_FULL_RANGE ? ColorRange::kFull : ColorRange::kLimited;
  if (is_rgb && range == ColorRange::kLimited) refuse("is RGB of limited range");
  if (model != ColorModel::kYuv) return std::nullopt;
  if (matrix == V4L2_YCBCR_ENC_709 || matrix == V4L2_YCBCR_ENC_XV709) return ColorSpace{ColorMatrix::kBt709, range};
  if (matrix == V4L2_YCBCR_ENC_601 || matrix == V4L2_YCBCR_ENC_XV601) return ColorSpace{ColorMatrix::kBt601, range};
  refuse("has a colour matrix other than BT.601 and BT.709");
}

// Throws InputError, with a phrase that says why, if that format will not do at any rate.
V4l2Mode set_mode(const V4l2Device& device, const KnownFormat& known, const V4l2Wish& wish) {
  const std::optional<v4l2_pix_format_mplane> picture =
      set_format(device, known.fourcc, wish.size, known.format == wish.format ? wish.stride : 0);
  if (!picture || picture->pixelformat != known.fourcc) refuse("is refused by the driver");
  const Size size{static_cast<int>(picture->width), static_cast<int>(picture->height)};
  if (size != wish.size && !wish.any_size) {
    const std::string sizes = offered_sizes(device, known.fourcc);
    refuse("comes in {}", sizes.empty() ? fmt::format("{}x{}", size.width, size.height) : sizes);
  }
  if (picture->field == V4L2_FIELD_ALTERNATE || V4L2_FIELD_IS_SEQUENTIAL(picture->field)) refuse("comes in fields");

  V4l2Mode mode{.fourcc = known.fourcc, .is_jpeg = !known.format, .layout = {.size = size}};
  if (known.format) {
    mode.layout = FrameLayout::packed(size, *known.format, picture->plane_fmt[0].bytesperline);
    mode.buffers_per_frame = picture->num_planes;
    if (mode.buffers_per_frame != 1) {
      if (mode.buffers_per_frame != mode.layout.plane_count()) refuse("has an unknown arrangement of planes");
      size_t offset = 0;
      for (int plane = 0; plane < mode.buffers_per_frame; ++plane) {
        const size_t stride = picture->plane_fmt[plane].bytesperline;
        mode.layout.planes[static_cast<size_t>(plane)] = {offset, stride};
        offset += stride * static_cast<size_t>(mode.layout.rows(plane));
      }
    }
    mode.layout.check(kMaxFrameBytes);
    if (const std::optional<ColorSpace> color = color_of(*picture, info_of(*known.format).model)) {
      mode.layout.color_matrix = color->matrix;
      mode.layout.color_range = color->range;
    }
  }
  mode.rate_hz = set_rate(device, wish.rate_hz.value_or(kUsualRateHz));
  return mode;
}

bool has_the_rate(const V4l2Mode& mode, const V4l2Wish& wish) {
  if (!mode.rate_hz) return true;
  return wish.rate_hz ? std::abs(*mode.rate_hz / *wish.rate_hz - 1) <= kRateTolerance : *mode.rate_hz >= kFluentRateHz;
}

// Formats that fail alike share a line.
class Failures {
 public:
  void add(uint32_t fourcc, const std::string& reason) {
    auto found = std::ranges::find(lines_, reason, &Line::reason);
    if (found == lines_.end()) found = lines_.insert(found, {reason});
    found->formats.push_back(fourcc_text(fourcc));
  }

  std::string text() const {
    std::string text;
    for (const Line& line : lines_) text += fmt::format(" {} {}.", fmt::join(line.formats, "/"), line.reason);
    return text;
  }

 private:
  struct Line {
    std::string reason;
    std::vector<std::string> formats;
  };
  std::vector<Line> lines_;
};

}  // namespace

std::string V4l2Mode::describe() const {
  std::string text = fmt::format("{}x{} {}", layout.size.width, layout.size.height, fourcc_text(fourcc));
  text += rate_hz ? fmt::format(" at {:.4g} Hz", *rate_hz) : " at a rate that the driver does not tell";
  if (layout.color_matrix && layout.color_range) {
    text += fmt::format(", {} {}", kColorMatrixNames[static_cast<size_t>(*layout.color_matrix)],
                        kColorRangeNames[static_cast<size_t>(*layout.color_range)]);
  }
  if (!is_jpeg && layout.planes[0].stride != layout.row_bytes(0)) {
    text += fmt::format(", rows padded to {} bytes", layout.planes[0].stride);
  }
  return text;
}

V4l2Mode negotiate(const V4l2Device& device, const V4l2Wish& wish) {
  const std::vector<uint32_t> offered = offered_formats(device);
  std::vector<KnownFormat> candidates;
  std::ranges::copy_if(kKnownFormats, std::back_inserter(candidates),
                       [&](const KnownFormat& known) { return std::ranges::count(offered, known.fourcc) > 0; });
  std::ranges::stable_partition(candidates, [&](const KnownFormat& known) { return known.format == wish.format; });
  if (candidates.empty()) {
    std::vector<std::string> names;
    std::ranges::transform(offered, std::back_inserter(names), fourcc_text);
    refuse("{} offers only {}, none of which camwarp reads. Have GStreamer convert it, into camwarpsink.",
           device.path(), fmt::join(names, ", "));
  }

  Failures failures;
  std::optional<KnownFormat> fastest;
  double fastest_hz = 0;
  for (const KnownFormat& known : candidates) {
    try {
      const V4l2Mode mode = set_mode(device, known, wish);
      if (has_the_rate(mode, wish)) return mode;
      const double rate_hz = mode.rate_hz.value_or(0);
      failures.add(known.fourcc, fmt::format("runs at {:.4g} Hz", rate_hz));
      if (rate_hz > fastest_hz) std::tie(fastest, fastest_hz) = std::pair(known, rate_hz);
    } catch (const V4l2Unavailable&) {
      throw;
    } catch (const InputError& error) {
      failures.add(known.fourcc, error.what());
    }
  }
  if (fastest && !wish.rate_hz) return set_mode(device, *fastest, wish);
  refuse("{} cannot give {}x{}{}.{}", device.path(), wish.size.width, wish.size.height,
         wish.rate_hz ? fmt::format(" at {} Hz", *wish.rate_hz) : "", failures.text());
}

}  // namespace camwarp
