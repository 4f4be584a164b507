#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "transforms/color.h"

namespace camwarp {

// Takes YUV samples to another matrix or range, in integers: the same bytes on every machine.
class YuvChange {
 public:
  YuvChange(ColorSpace from, ColorSpace to) : YuvChange(YuvStandard(from), YuvStandard(to)) {}

  uint8_t u_of(int u, int v) const { return to_byte((kNoColor << kShift) + mix(from_u_.u, from_v_.u, u, v)); }
  uint8_t v_of(int u, int v) const { return to_byte((kNoColor << kShift) + mix(from_u_.v, from_v_.v, u, v)); }
  // What y_of() needs of the chroma, which several pixels may share.
  int luma_term(int u, int v) const { return luma_offset_ + mix(from_u_.y, from_v_.y, u, v); }
  uint8_t y_of(int y, int term) const { return to_byte(luma_gain_ * y + term); }

  // Into and out of the fixed point of these gains.
  static int fixed(double gain) { return static_cast<int>(std::lround(gain * (1 << kShift))); }
  static uint8_t to_byte(int sum) {
    return static_cast<uint8_t>(std::clamp((sum + (1 << (kShift - 1))) >> kShift, 0, 255));
  }

 private:
  static constexpr int kShift = 16;

  // What one step of U (or V) in one standard adds to Y, U and V in another.
  struct Gains {
    int y, u, v;
  };

  YuvChange(const YuvStandard& from, const YuvStandard& to)
      : from_u_(chroma_gains(from, to, 1, 0)),
        from_v_(chroma_gains(from, to, 0, 1)),
        luma_gain_(fixed(to.y_span / from.y_span)),
        luma_offset_(fixed(to.y_black) - luma_gain_ * static_cast<int>(from.y_black)) {}

  static Gains chroma_gains(const YuvStandard& from, const YuvStandard& to, double u, double v) {
    const double blue = 2 * (1 - from.kb) * u / from.chroma_span;
    const double red = 2 * (1 - from.kr) * v / from.chroma_span;
    const double green = -(from.kr * red + from.kb * blue) / from.kg;
    const double luma = to.kr * red + to.kg * green + to.kb * blue;
    return {fixed(luma * to.y_span), fixed((blue - luma) / (2 * (1 - to.kb)) * to.chroma_span),
            fixed((red - luma) / (2 * (1 - to.kr)) * to.chroma_span)};
  }

  static int mix(int u_gain, int v_gain, int u, int v) { return u_gain * (u - kNoColor) + v_gain * (v - kNoColor); }

  Gains from_u_, from_v_;
  int luma_gain_, luma_offset_;
};

}  // namespace camwarp
