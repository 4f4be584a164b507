#include "selfdrive/recordings/video/converter.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>
#include <vector>

#include "common/error.h"
#include "selfdrive/recordings/video/ffmpeg.h"

namespace camwarp {
namespace {

// FFmpeg's vector code wants rows aligned, and reads and writes a little past the last.
constexpr size_t kAlignment = 128;

Size even(Size size) { return {size.half().width * 2, size.half().height * 2}; }

bool is_yuv(PixelFormat format) { return info_of(format).model == ColorModel::kYuv; }

// libswscale takes the yuvj formats for full range whatever it is told.
AVPixelFormat without_range(AVPixelFormat format) {
  std::string name = av_get_pix_fmt_name(format);
  return name.starts_with("yuvj") ? av_get_pix_fmt(name.erase(3, 1).c_str()) : format;
}

struct Planes {
  AVPixelFormat format;
  Size size;
  std::array<const uint8_t*, 4> data{};
  std::array<int, 4> strides{};
};

Planes planes_of(const AVFrame& frame) {
  Planes planes{without_range(static_cast<AVPixelFormat>(frame.format)), {frame.width, frame.height}};
  std::copy_n(frame.data, planes.data.size(), planes.data.begin());
  std::copy_n(frame.linesize, planes.strides.size(), planes.strides.begin());
  return planes;
}

Planes planes_of(const Frame& frame) {
  Planes planes{av_format_of(frame.layout.format), frame.layout.size};
  for (size_t plane = 0; plane < static_cast<size_t>(frame.layout.plane_count()); ++plane) {
    planes.data[plane] = &frame.buffer.bytes[frame.layout.planes[plane].offset];
    planes.strides[plane] = static_cast<int>(frame.layout.planes[plane].stride);
  }
  return planes;
}

// A copy with FFmpeg's slack around it. It grows to `size` by repeating its last column and row.
AvPtr<AVFrame> padded(const Planes& planes, Size size) {
  AvPtr<AVFrame> copy = av_own(av_frame_alloc());
  copy->format = planes.format;
  copy->width = size.width;
  copy->height = size.height;
  if (av_frame_get_buffer(copy.get(), 0) < 0) throw std::bad_alloc();
  const AVPixFmtDescriptor& descriptor = *av_pix_fmt_desc_get(planes.format);
  for (int plane = 0; plane < av_pix_fmt_count_planes(planes.format); ++plane) {
    const int shift = plane == 1 || plane == 2 ? descriptor.log2_chroma_h : 0;
    const int rows = AV_CEIL_RSHIFT(planes.size.height, shift);
    const int row_bytes = av_image_get_linesize(planes.format, planes.size.width, plane);
    const int more_bytes = av_image_get_linesize(planes.format, size.width, plane) - row_bytes;
    for (int y = 0; y < AV_CEIL_RSHIFT(size.height, shift); ++y) {
      const uint8_t* from = planes.data[plane] + ptrdiff_t{std::min(y, rows - 1)} * planes.strides[plane];
      uint8_t* to = copy->data[plane] + ptrdiff_t{y} * copy->linesize[plane];
      std::copy_n(from + row_bytes - more_bytes, more_bytes, std::copy_n(from, row_bytes, to));
    }
  }
  return copy;
}

}  // namespace

// One is slow to set up, so the latest few are kept.
class Converter::Scalers {
 public:
  explicit Scalers(ChromaSiting siting) : siting_(siting) {}

  // libswscale spreads chroma over the whole picture, so a subsampled side must be even. The result is cut to `kept`.
  Frame scale(const Planes& from, Size size, PixelFormat format, ColorSpace color, Size kept) {
    const size_t stride = FFALIGN(FrameLayout::packed(size, format).row_bytes(0), kAlignment);
    FrameLayout layout = FrameLayout::packed(size, format, stride);
    std::vector<uint8_t> bytes(layout.end() + 2 * kAlignment);
    std::array<uint8_t*, 4> data{};
    std::array<int, 4> strides{};
    for (size_t plane = 0; plane < static_cast<size_t>(layout.plane_count()); ++plane) {
      data[plane] = &bytes[layout.planes[plane].offset];
      strides[plane] = static_cast<int>(layout.planes[plane].stride);
    }
    const int rows = sws_scale(scaler_for({from.format, from.size, av_format_of(format), size, color}),
                               from.data.data(), from.strides.data(), 0, from.size.height, data.data(), strides.data());
    if (rows < 0) refuse("cannot convert a frame: {}", av_error_text(rows));
    layout.size = kept;
    return Frame::owning(std::move(bytes), layout);
  }

 private:
  static constexpr size_t kMaxKept = 4;

  struct Job {
    AVPixelFormat from;
    Size from_size;
    AVPixelFormat to;
    Size to_size;
    ColorSpace color;  // Of whichever side is YUV. If both are, the values are kept.

    bool operator==(const Job&) const = default;
  };

  SwsContext* scaler_for(const Job& job) {
    for (const auto& [known, scaler] : kept_) {
      if (known == job) return scaler.get();
    }
    AvPtr<SwsContext> scaler = av_own(sws_alloc_context());
    const auto set = [&](const std::string& name, int64_t value) {
      av_opt_set_int(scaler.get(), name.c_str(), value, 0);
    };
    const bool from_yuv = model_of(job.from) == ColorModel::kYuv, to_yuv = model_of(job.to) == ColorModel::kYuv;
    set("sws_flags", (job.from_size == job.to_size ? SWS_AREA : SWS_BICUBIC) | SWS_BITEXACT | SWS_ACCURATE_RND |
                         SWS_FULL_CHR_H_INP | (to_yuv ? 0 : SWS_FULL_CHR_H_INT));
    const bool yuv_is_full = from_yuv != to_yuv && job.color.range == ColorRange::kFull;
    const int full_input = !from_yuv || yuv_is_full, full_output = !to_yuv || yuv_is_full;
    const auto describe = [&](const std::string& side, AVPixelFormat format, Size size, int full_range) {
      set(side + "w", size.width);
      set(side + "h", size.height);
      set(side + "_format", format);
      set(side + "_range", full_range);
      constexpr double kStepsPerPixel = 256;
      const Vec2 origin_px = chroma_origin_px(siting_);
      const AVPixFmtDescriptor& descriptor = *av_pix_fmt_desc_get(format);
      if (descriptor.log2_chroma_w == 1) set(side + "_h_chr_pos", static_cast<int64_t>(origin_px[0] * kStepsPerPixel));
      if (descriptor.log2_chroma_h == 1) set(side + "_v_chr_pos", static_cast<int64_t>(origin_px[1] * kStepsPerPixel));
    };
    describe("src", job.from, job.from_size, full_input);
    describe("dst", job.to, job.to_size, full_output);
    if (sws_init_context(scaler.get(), nullptr, nullptr) < 0) {
      refuse("cannot convert {}x{} {} frames to {}x{} {}", job.from_size.width, job.from_size.height,
             av_get_pix_fmt_name(job.from), job.to_size.width, job.to_size.height, av_get_pix_fmt_name(job.to));
    }
    const int* matrix = sws_getCoefficients(job.color.matrix == ColorMatrix::kBt709 ? SWS_CS_ITU709 : SWS_CS_ITU601);
    constexpr int kUnchanged = 1 << 16;  // Contrast and saturation.
    sws_setColorspaceDetails(scaler.get(), matrix, full_input, matrix, full_output, 0, kUnchanged, kUnchanged);
    if (kept_.size() == kMaxKept) kept_.pop_front();
    return kept_.emplace_back(job, std::move(scaler)).second.get();
  }

  ChromaSiting siting_;
  std::deque<std::pair<Job, AvPtr<SwsContext>>> kept_;
};

Converter::Converter(ChromaSiting siting) : scalers_(std::make_unique<Scalers>(siting)) {}
Converter::Converter(Converter&&) noexcept = default;
Converter::~Converter() = default;

Frame Converter::convert(const Frame& picture, ColorSpace from, Size size, PixelFormat format, ColorSpace to) {
  Frame result = picture;
  const auto scale = [&](Size padded_size, Size new_size, PixelFormat new_format) {
    if (!is_yuv(result.layout.format)) from = to;
    // Planar 4:2:0 is what libswscale writes best, and what decoders give.
    if (same_samples(new_format, PixelFormat::kI420)) new_format = PixelFormat::kI420;
    result = scalers_->scale(planes_of(*padded(planes_of(result), padded_size)), new_size, new_format, from, size);
  };
  if (const Size stored = picture.layout.size; stored != size) {
    if (is_yuv(result.layout.format) && (stored != even(stored) || size != even(size))) {
      result = without_yuv(result, from, PixelFormat::kRgb);
    }
    scale(stored, size, is_yuv(format) && size == even(size) ? format : result.layout.format);
  }
  if (is_yuv(format)) {
    if (!same_samples(result.layout.format, format)) scale(even(size), even(size), format);
    // libswscale could change the matrix only by way of RGB, which clips.
    if (from != to) result = recolor(result, from, to);
  } else if (result.layout.format != format) {
    result = without_yuv(result, from, format);
  }
  result.info = picture.info;
  return result;
}

Frame Converter::convert(const AVFrame& picture, ColorSpace color, PixelFormat format) {
  const Planes planes = planes_of(picture);
  if (model_of(planes.format) != ColorModel::kYuv || planes.size == even(planes.size)) {
    return scalers_->scale(planes, planes.size, format, color, planes.size);
  }
  return scalers_->scale(planes_of(*padded(planes, even(planes.size))), even(planes.size), format, color, planes.size);
}

}  // namespace camwarp
