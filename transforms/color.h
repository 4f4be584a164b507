#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "common/pixel_format.h"

namespace [[gnu::visibility("default")]] camwarp {

struct ColorSpace {
  ColorMatrix matrix = ColorMatrix::kBt601;
  ColorRange range = ColorRange::kLimited;

  bool operator==(const ColorSpace&) const = default;
};

// A colour space's own numbers: the shares of R, G and B in luma, and the levels of Y, U and V.
struct YuvStandard {
  explicit YuvStandard(ColorSpace space)
      : kr(space.matrix == ColorMatrix::kBt601 ? 0.299 : 0.2126),
        kb(space.matrix == ColorMatrix::kBt601 ? 0.114 : 0.0722),
        y_black(space.range == ColorRange::kLimited ? 16 : 0),
        y_span(space.range == ColorRange::kLimited ? 219 : 255),
        chroma_span(space.range == ColorRange::kLimited ? 224 : 255) {}

  double kr, kb, kg = 1 - kr - kb;
  double y_black, y_span, chroma_span;
};

// Y, U and V, or R, G and B.
using Pixel = std::array<uint8_t, 3>;

// U and V of grey.
inline constexpr uint8_t kNoColor = 128;

constexpr uint8_t clamped_byte(int value) { return static_cast<uint8_t>(std::clamp(value, 0, 255)); }

// YUV to RGB in fixed point. The gains are the standard's, times 2^13 and rounded, so that they fit 16 bits.
struct RgbFromYuv {
  static constexpr int kShift = 13;

  explicit RgbFromYuv(ColorSpace space);

  Pixel operator()(int y, int u, int v) const {
    const int luma = y_gain * (y - y_black) + (1 << (kShift - 1)), cb = u - kNoColor, cr = v - kNoColor;
    return {clamped_byte((luma + r_from_v * cr) >> kShift),
            clamped_byte((luma + g_from_u * cb + g_from_v * cr) >> kShift),
            clamped_byte((luma + b_from_u * cb) >> kShift)};
  }

  int16_t y_black, y_gain, r_from_v, g_from_u, g_from_v, b_from_u;
};

// YUV to RGB before an exact resize: OpenCV's cvtColor for limited-range BT.601, otherwise the bytes of RgbFromYuv.
struct ResizeRgbFromYuv {
  static constexpr int kShift = 20;

  explicit ResizeRgbFromYuv(ColorSpace space);

  Pixel operator()(int y, int u, int v) const {
    const int luma = y_gain * (std::max(y, y_least) - y_black) + (1 << (kShift - 1));
    const int cb = u - kNoColor, cr = v - kNoColor;
    return {clamped_byte((luma + r_from_v * cr) >> kShift),
            clamped_byte((luma + g_from_u * cb + g_from_v * cr) >> kShift),
            clamped_byte((luma + b_from_u * cb) >> kShift)};
  }

  int32_t y_least, y_black, y_gain, r_from_v, g_from_u, g_from_v, b_from_u;
};

// RGB to YUV in fixed point. The gains of U and of V add up to 0, so grey has no colour.
struct YuvFromRgb {
  static constexpr int kShift = 14;

  explicit YuvFromRgb(ColorSpace space);

  Pixel operator()(int r, int g, int b) const {
    const auto channel = [&](int c) {
      return clamped_byte((gains[c][0] * r + gains[c][1] * g + gains[c][2] * b + bias[c]) >> kShift);
    };
    return {channel(0), channel(1), channel(2)};
  }

  int16_t gains[3][3];  // By Y, U and V; then by R, G and B.
  int32_t bias[3];
};

// The nearest YUV bytes. For single colours and test scenes, not for the frame path.
Pixel yuv_from_rgb(ColorSpace space, Pixel rgb);

}  // namespace camwarp
