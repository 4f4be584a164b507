#include "transforms/color.h"

#include <cmath>

namespace camwarp {

RgbFromYuv::RgbFromYuv(ColorSpace space) {
  const YuvStandard s(space);
  const auto fixed = [](double gain) { return static_cast<int16_t>(std::lround(gain * (1 << kShift))); };
  const double chroma_gain = 2 * 255 / s.chroma_span;
  y_black = static_cast<int16_t>(s.y_black);
  y_gain = fixed(255 / s.y_span);
  r_from_v = fixed(chroma_gain * (1 - s.kr));
  g_from_u = fixed(-chroma_gain * (1 - s.kb) * s.kb / s.kg);
  g_from_v = fixed(-chroma_gain * (1 - s.kr) * s.kr / s.kg);
  b_from_u = fixed(chroma_gain * (1 - s.kb));
}

ResizeRgbFromYuv::ResizeRgbFromYuv(ColorSpace space) {
  const RgbFromYuv own(space);
  const bool as_opencv = space == ColorSpace{ColorMatrix::kBt601, ColorRange::kLimited};
  const auto gain = [&](int opencv, int ours) { return as_opencv ? opencv : ours * (1 << (kShift - own.kShift)); };
  y_least = as_opencv ? own.y_black : 0;
  y_black = own.y_black;
  y_gain = gain(1220542, own.y_gain);
  r_from_v = gain(1673527, own.r_from_v);
  g_from_u = gain(-409993, own.g_from_u);
  g_from_v = gain(-852492, own.g_from_v);
  b_from_u = gain(2116026, own.b_from_u);
}

YuvFromRgb::YuvFromRgb(ColorSpace space) {
  const YuvStandard s(space);
  const auto fixed = [](double gain) { return static_cast<int16_t>(std::lround(gain * (1 << kShift))); };
  // Green takes what rounding leaves of the total.
  const auto set = [&](int channel, double red, double blue, double total, double zero) {
    gains[channel][0] = fixed(red);
    gains[channel][2] = fixed(blue);
    gains[channel][1] = static_cast<int16_t>(fixed(total) - fixed(red) - fixed(blue));
    bias[channel] = (static_cast<int>(zero) << kShift) + (1 << (kShift - 1));
  };
  const double luma = s.y_span / 255, chroma = s.chroma_span / 255 / 2;
  set(0, luma * s.kr, luma * s.kb, luma, s.y_black);
  set(1, -chroma * s.kr / (1 - s.kb), chroma, 0, kNoColor);
  set(2, chroma, -chroma * s.kb / (1 - s.kr), 0, kNoColor);
}

Pixel yuv_from_rgb(ColorSpace space, Pixel rgb) {
  const YuvStandard s(space);
  const double luma = (s.kr * rgb[0] + s.kg * rgb[1] + s.kb * rgb[2]) / 255;
  const auto to_byte = [](double value) { return static_cast<uint8_t>(std::clamp(std::lround(value), 0L, 255L)); };
  return {to_byte(s.y_black + s.y_span * luma), to_byte(128 + s.chroma_span * (rgb[2] / 255.0 - luma) / (2 - 2 * s.kb)),
          to_byte(128 + s.chroma_span * (rgb[0] / 255.0 - luma) / (2 - 2 * s.kr))};
}

}  // namespace camwarp
