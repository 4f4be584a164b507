#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace camwarp {

enum class ColorMatrix : uint8_t { kBt601, kBt709 };
enum class ColorRange : uint8_t { kLimited, kFull };

struct ColorSpace {
  ColorMatrix matrix = ColorMatrix::kBt601;
  ColorRange range = ColorRange::kLimited;

  bool operator==(const ColorSpace&) const = default;
};

// YUV to RGB in fixed point. The gains are the standard's, times 2^13 and rounded, so that they fit 16 bits.
struct RgbFromYuv {
  static constexpr int kShift = 13;

  explicit RgbFromYuv(ColorSpace space);

  std::array<uint8_t, 3> operator()(int y, int u, int v) const {
    const int luma = y_gain * (y - y_black) + (1 << (kShift - 1));
    const auto to_byte = [](int sum) { return static_cast<uint8_t>(std::clamp(sum >> kShift, 0, 255)); };
    return {to_byte(luma + r_from_v * (v - 128)), to_byte(luma + g_from_u * (u - 128) + g_from_v * (v - 128)),
            to_byte(luma + b_from_u * (u - 128))};
  }

  int16_t y_black, y_gain, r_from_v, g_from_u, g_from_v, b_from_u;
};

// The nearest YUV bytes. For single colours and test scenes, not for the frame path.
std::array<uint8_t, 3> yuv_from_rgb(ColorSpace space, std::array<uint8_t, 3> rgb);

}  // namespace camwarp
