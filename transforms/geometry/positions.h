#pragma once

#include <cstdint>

#include "transforms/geometry/make_map.h"
#include "transforms/perspective_map.h"

// From a camera's pixel, as two doubles, to the whole numbers that a Map stores.
namespace camwarp {

// Coordinates up to this many samples from 0 are rounded as they are; farther ones are first brought nearer.
inline constexpr double kNearSamples = 1 << 18;

// position32() takes a coordinate times steps_per_sample.
struct Rounding : PositionRounding {
  explicit Rounding(Interpolation interpolation) {
    const bool whole = interpolation == Interpolation::kNearest || interpolation == Interpolation::kLower;
    steps_per_sample = whole ? 1 : 32;
    shift = whole ? 5 : 0;
    to_fraction = 0x1.8p20 * steps_per_sample;
    to_integer = 0x1.8p52 - to_fraction;
    if (interpolation == Interpolation::kLower) to_fraction += 0x1p-32 - 0.5;
  }

  double steps_per_sample;
};

enum class PlaneKind : uint8_t {
  kLuma,
  kChroma,
  // Chroma of an RGB output. The border rule acts on whole pixels there: colour goes where luma goes.
  kPixelChroma,
};

using Position32 = std::array<int32_t, 2>;

// Positions in one plane of one camera.
class PlanePositions {
 public:
  PlanePositions(const CameraModel& camera, PixelFormat format, PlaneKind kind, Border border,
                 Interpolation interpolation);

  Position32 at(const Vec2& pixel) const {
    if (!is_plain(pixel)) return {position32(pixel[0], 0), position32(pixel[1], 1)};
    return {rounding_.position32((pixel[0] - origin_px_[0]) * (scale_[0] * rounding_.steps_per_sample)),
            rounding_.position32((pixel[1] - origin_px_[1]) * (scale_[1] * rounding_.steps_per_sample))};
  }

  // Whether at() is steps_from_pixel() and then rounding(), with nothing for the border rule to do first.
  bool is_plain(const Vec2& pixel) const {
    return pixel[0] >= plain_low_ && pixel[1] >= plain_low_ && pixel[0] <= plain_high_[0] && pixel[1] <= plain_high_[1];
  }
  Mat3 steps_from_pixel() const;
  const Rounding& rounding() const { return rounding_; }

  // Whether none of the four samples that a position reads is in the plane.
  bool misses(const Position32& position) const {
    return position[0] <= -32 || position[1] <= -32 || position[0] >= 32 * samples_[0] ||
           position[1] >= 32 * samples_[1];
  }
  const Vec2& samples_per_pixel() const { return scale_; }

 private:
  int32_t position32(double pixel, int axis) const;

  Rounding rounding_;
  Border border_;
  bool follows_luma_;
  Vec2 scale_ = {1, 1};
  Vec2 origin_px_ = {0, 0};
  std::array<int, 2> pixels_;
  std::array<int, 2> samples_;
  double plain_low_ = -kNearSamples;
  Vec2 plain_high_ = {kNearSamples, kNearSamples};
};

}  // namespace camwarp
