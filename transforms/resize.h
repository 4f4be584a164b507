#pragma once

// The exact resizes: Pillow's and OpenCV's own arithmetic, one axis after the other. docs/tensors.md has the formulas.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/frame_layout.h"

namespace [[gnu::visibility("default")]] camwarp {

enum class ResizeFilter : uint8_t { kPillowBilinear, kPillowBicubic, kOpenCvLinear };

inline constexpr int kMaxScaledSidePx = 1 << 20;

// Pillow's rotate() with NEAREST, in its 16.16 fixed point.
struct Rotation {
  static constexpr int kShift = 16;

  // The pixel that (x, y) shows. It may lie outside the picture.
  std::array<int, 2> source_of(int x, int y) const {
    return {(origin[0] + x * per_column[0] + y * per_row[0]) >> kShift,
            (origin[1] + x * per_column[1] + y * per_row[1]) >> kShift};
  }

  std::array<int32_t, 2> origin, per_column, per_row;
};

// One camera's image is scaled and put on the output, which is then mirrored, and then turned.
struct Resize {
  ResizeFilter filter = ResizeFilter::kPillowBilinear;
  Size scaled_size;
  Rect shown;  // The part of the scaled image that the camera sees.
  int offset_x = 0, offset_y = 0;
  bool flip = false;
  std::optional<Rotation> rotation;

  // The part of `shown` that lands on the output. Its size is 0x0 if none does.
  Rect kept(Size output) const;
  // Where kept() lies in the output, after the flip and before the rotation.
  Rect placed(Size output) const;
  // The pixel of the scaled image that an output pixel shows, if any.
  std::optional<std::array<int, 2>> scaled_pixel(Size output, int x, int y) const;
};

// Output i is the sum over t below `taps` of weights[i * taps + t] * sample[first[i] + t]. No tap leaves the axis.
struct PillowWeights {
  static constexpr int kShift = 22;

  // For outputs `begin` to `begin + count` of an axis that goes from `from` to `to` samples.
  PillowWeights(ResizeFilter filter, int from, int to, int begin, int count);

  int taps = 1;
  std::vector<int32_t> first;
  std::vector<int32_t> weights;
};

// One output of OpenCV's linear resize on one axis. The weights are in 1/2048.
struct LinearTaps {
  std::array<int32_t, 2> sample;
  std::array<int16_t, 2> weight;
};

enum class Axis : uint8_t { kHorizontal, kVertical };

// As for PillowWeights. OpenCV treats the edges of the two axes differently.
std::vector<LinearTaps> linear_taps(Axis axis, int from, int to, int begin, int count);

}  // namespace camwarp
