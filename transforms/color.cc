#include "transforms/color.h"

#include <cmath>

namespace camwarp {
namespace {

struct Standard {
  explicit Standard(ColorSpace space)
      : kr(space.matrix == ColorMatrix::kBt601 ? 0.299 : 0.2126),
        kb(space.matrix == ColorMatrix::kBt601 ? 0.114 : 0.0722),
        y_black(space.range == ColorRange::kLimited ? 16 : 0),
        y_span(space.range == ColorRange::kLimited ? 219 : 255),
        chroma_span(space.range == ColorRange::kLimited ? 224 : 255) {}

  double kr, kb, kg = 1 - kr - kb;
  double y_black, y_span, chroma_span;
};

}  // namespace

RgbFromYuv::RgbFromYuv(ColorSpace space) {
  const Standard s(space);
  const auto fixed = [](double gain) { return static_cast<int16_t>(std::lround(gain * (1 << kShift))); };
  const double chroma_gain = 2 * 255 / s.chroma_span;
  y_black = static_cast<int16_t>(s.y_black);
  y_gain = fixed(255 / s.y_span);
  r_from_v = fixed(chroma_gain * (1 - s.kr));
  g_from_u = fixed(-chroma_gain * (1 - s.kb) * s.kb / s.kg);
  g_from_v = fixed(-chroma_gain * (1 - s.kr) * s.kr / s.kg);
  b_from_u = fixed(chroma_gain * (1 - s.kb));
}

std::array<uint8_t, 3> yuv_from_rgb(ColorSpace space, std::array<uint8_t, 3> rgb) {
  const Standard s(space);
  const double luma = (s.kr * rgb[0] + s.kg * rgb[1] + s.kb * rgb[2]) / 255;
  const auto to_byte = [](double value) { return static_cast<uint8_t>(std::clamp(std::lround(value), 0L, 255L)); };
  return {to_byte(s.y_black + s.y_span * luma), to_byte(128 + s.chroma_span * (rgb[2] / 255.0 - luma) / (2 - 2 * s.kb)),
          to_byte(128 + s.chroma_span * (rgb[0] / 255.0 - luma) / (2 - 2 * s.kr))};
}

}  // namespace camwarp
