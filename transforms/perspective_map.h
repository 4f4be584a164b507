#pragma once

#include <cstdint>
#include <vector>

#include "transforms/map.h"

namespace camwarp {

// Rounds by two additions, which vectorise on every CPU. The first keeps 32 bits of the fraction, so that a
// coordinate that is a tie or a whole number on paper stays one whatever noise the arithmetic left in it.
struct PositionRounding {
  // The low 32 bits of the result are the whole number. `Real` is double, or a vector of them.
  template <typename Real>
  [[gnu::always_inline]] Real rounded(Real steps) const {
    return (steps + to_fraction) + to_integer;
  }

  [[gnu::always_inline]] int32_t position32(double steps) const {
    const auto low_bits = static_cast<uint32_t>(__builtin_bit_cast(uint64_t, rounded(steps)));
    return static_cast<int32_t>(low_bits << shift);
  }

  double to_fraction, to_integer;
  int shift;
};

// Samples of one row through a homography: sample i is at (start + i * step), in steps of the rounding, over w.
struct PerspectiveRow {
  struct Point {
    double x, y, w;
  };
  struct Position {
    int32_t x32, y32;
  };

  template <typename Real>
  [[gnu::always_inline]] Real scale_at(Real i) const {
    return 1 / (start.w + step.w * i);
  }
  template <typename Real>
  [[gnu::always_inline]] Real x_at(Real i, Real scale) const {
    return (start.x + step.x * i) * scale;
  }
  template <typename Real>
  [[gnu::always_inline]] Real y_at(Real i, Real scale) const {
    return (start.y + step.y * i) * scale;
  }

  [[gnu::always_inline]] Position position32(int i) const {
    const double at = i, scale = scale_at(at);
    return {rounding.position32(x_at(at, scale)), rounding.position32(y_at(at, scale))};
  }

  Point start, step;
  PositionRounding rounding;
};

struct PerspectiveGrid {
  PerspectiveRow row(int j) const { return {row_starts[j], step, rounding}; }

  std::vector<PerspectiveRow::Point> row_starts;
  PerspectiveRow::Point step;
  PositionRounding rounding;
};

// The short form of a Map whose every sample is one read of one camera, through one matrix.
struct PerspectiveMap {
  Border border = Border::kReplicate;
  PerspectiveGrid luma, chroma;
};

}  // namespace camwarp
