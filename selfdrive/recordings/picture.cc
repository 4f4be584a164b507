#include "selfdrive/recordings/picture.h"

#include <cmath>
#include <cstring>

namespace camwarp {
namespace {

std::array<ChannelLayout, 2> chroma_channels(const FrameLayout& layout) { return {{{layout, 1}, {layout, 2}}}; }

size_t row_offset(const FrameLayout& layout, int plane, int y) {
  const PlaneLayout& where = layout.planes[static_cast<size_t>(plane)];
  return where.offset + static_cast<size_t>(y) * where.stride;
}

struct Standard {
  explicit Standard(ColorSpace space)
      : red(space.matrix == ColorMatrix::kBt601 ? 0.299 : 0.2126),
        blue(space.matrix == ColorMatrix::kBt601 ? 0.114 : 0.0722),
        black(space.range == ColorRange::kLimited ? 16 : 0),
        luma_span(space.range == ColorRange::kLimited ? 219 : 255),
        chroma_span(space.range == ColorRange::kLimited ? 224 : 255) {}

  double green() const { return 1 - red - blue; }

  double red, blue;  // Their shares of luma.
  int black, luma_span, chroma_span;
};

constexpr int kGainShift = 16;

int fixed(double gain) { return static_cast<int>(std::lround(gain * (1 << kGainShift))); }

uint8_t to_byte(int sum) {
  return static_cast<uint8_t>(std::clamp((sum + (1 << (kGainShift - 1))) >> kGainShift, 0, 255));
}

// What one step of U (or V) in one standard adds to Y, U and V in another.
struct Gains {
  int y, u, v;
};

Gains chroma_gains(const Standard& from, const Standard& to, double u, double v) {
  const double blue = 2 * (1 - from.blue) * u / from.chroma_span;
  const double red = 2 * (1 - from.red) * v / from.chroma_span;
  const double green = -(from.red * red + from.blue * blue) / from.green();
  const double luma = to.red * red + to.green() * green + to.blue * blue;
  return {fixed(luma * to.luma_span), fixed((blue - luma) / (2 * (1 - to.blue)) * to.chroma_span),
          fixed((red - luma) / (2 * (1 - to.red)) * to.chroma_span)};
}

}  // namespace

std::vector<uint8_t> packed_bytes(const Frame& frame, PixelFormat format) {
  const FrameLayout target = FrameLayout::packed(frame.layout.size, format);
  std::vector<uint8_t> result(target.end());
  copy_frame(frame.layout, frame.buffer.bytes, target, result);
  return result;
}

void copy_frame(const FrameLayout& from, std::span<const uint8_t> source, const FrameLayout& to,
                std::span<uint8_t> target) {
  const int like_planes = from.format == to.format ? from.plane_count() : 1;
  for (int plane = 0; plane < like_planes; ++plane) {
    const size_t row_bytes = from.row_bytes(plane);
    for (int y = 0; y < from.rows(plane); ++y) {
      std::memcpy(&target[row_offset(to, plane, y)], &source[row_offset(from, plane, y)], row_bytes);
    }
  }
  if (from.format == to.format) return;

  const auto [source_u, source_v] = chroma_channels(from);
  const auto [target_u, target_v] = chroma_channels(to);
  const Size half = from.size.half();
  for (int y = 0; y < half.height; ++y) {
    for (int x = 0; x < half.width; ++x) {
      target[target_u.offset_of(x, y)] = source[source_u.offset_of(x, y)];
      target[target_v.offset_of(x, y)] = source[source_v.offset_of(x, y)];
    }
  }
}

Frame recolor(const Frame& picture, ColorSpace from, ColorSpace to) {
  const Standard source(from), target(to);
  const Gains from_u = chroma_gains(source, target, 1, 0), from_v = chroma_gains(source, target, 0, 1);
  const int luma_gain = fixed(static_cast<double>(target.luma_span) / source.luma_span);
  const int luma_offset = (target.black << kGainShift) - luma_gain * source.black;

  const Size size = picture.layout.size, half = size.half();
  const FrameLayout layout = FrameLayout::packed(size, PixelFormat::kI420);
  std::vector<uint8_t> bytes(layout.end());
  const auto [source_u, source_v] = chroma_channels(picture.layout);
  const auto [target_u, target_v] = chroma_channels(layout);
  std::vector<int> luma_terms(static_cast<size_t>(half.width));
  for (int row = 0; row < half.height; ++row) {
    for (int x = 0; x < half.width; ++x) {
      const int u = picture.buffer.bytes[source_u.offset_of(x, row)] - 128,
                v = picture.buffer.bytes[source_v.offset_of(x, row)] - 128;
      bytes[target_u.offset_of(x, row)] = to_byte((128 << kGainShift) + from_u.u * u + from_v.u * v);
      bytes[target_v.offset_of(x, row)] = to_byte((128 << kGainShift) + from_u.v * u + from_v.v * v);
      luma_terms[static_cast<size_t>(x)] = luma_offset + from_u.y * u + from_v.y * v;
    }
    for (int y = 2 * row; y < std::min(2 * row + 2, size.height); ++y) {
      const uint8_t* in = &picture.buffer.bytes[row_offset(picture.layout, 0, y)];
      uint8_t* out = &bytes[row_offset(layout, 0, y)];
      for (size_t x = 0; x < static_cast<size_t>(size.width); ++x) {
        out[x] = to_byte(luma_gain * in[x] + luma_terms[x / 2]);
      }
    }
  }
  return Frame::owning(std::move(bytes), layout, picture.info);
}

}  // namespace camwarp
