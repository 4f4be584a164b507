#include "transforms/geometry/positions.h"

#include <algorithm>
#include <cmath>

namespace camwarp {
namespace {

// After how many samples the border rule repeats itself, or 0.
int period_of(Border border, int samples) {
  switch (border) {
    case Border::kReflect:
      return 2 * samples;
    case Border::kReflect101:
      return std::max(1, 2 * samples - 2);
    case Border::kWrap:
      return samples;
    default:
      return 0;
  }
}

// A coordinate within kNearSamples that reads the same samples. fmod is exact, and twice the period keeps ties even.
double brought_near(double coordinate, Border border, int samples) {
  if (std::abs(coordinate) <= kNearSamples) return coordinate;
  const int period = period_of(border, samples);
  return period > 0 ? std::fmod(coordinate, 2.0 * period) : std::copysign(kNearSamples, coordinate);
}

// The place in the picture that a repeating border shows at `pixel`.
double folded(double pixel, Border border, int pixels) {
  const int period = period_of(border, pixels);
  if (period == 0) return pixel;
  const double rest = std::fmod(pixel, period), phase = rest < 0 ? rest + period : rest;
  if (border == Border::kWrap) return phase;
  const double mirror = border == Border::kReflect ? pixels - 0.5 : pixels - 1;
  return std::clamp(std::min(phase, 2 * mirror - phase), 0.0, pixels - 1.0);
}

}  // namespace

PlanePositions::PlanePositions(const CameraModel& camera, PixelFormat format, PlaneKind kind, Border border,
                               Interpolation interpolation)
    : rounding_(interpolation),
      border_(border),
      follows_luma_(kind == PlaneKind::kPixelChroma && border != Border::kReplicate),
      pixels_{camera.size.width, camera.size.height},
      samples_(pixels_) {
  if (kind == PlaneKind::kLuma) return;
  const std::array pixels_per_sample = {info_of(format).chroma.across, info_of(format).chroma.down};
  for (int axis = 0; axis < 2; ++axis) {
    if (pixels_per_sample[axis] == 1) continue;
    scale_[axis] = 1.0 / pixels_per_sample[axis];
    origin_px_[axis] = chroma_origin_px(camera.chroma_siting)[axis];
    samples_[axis] = (pixels_[axis] + pixels_per_sample[axis] - 1) / pixels_per_sample[axis];
  }
  if (follows_luma_) {
    plain_low_ = 1;
    plain_high_ = {pixels_[0] - 2.0, pixels_[1] - 2.0};
  }
}

Mat3 PlanePositions::steps_from_pixel() const {
  const double across = scale_[0] * rounding_.steps_per_sample, down = scale_[1] * rounding_.steps_per_sample;
  return {across, 0, -origin_px_[0] * across, 0, down, -origin_px_[1] * down, 0, 0, 1};
}

int32_t PlanePositions::position32(double pixel, int axis) const {
  double sample = (pixel - origin_px_[axis]) * scale_[axis];
  if (follows_luma_) {
    // Inside the picture no chroma comes from the border; past its edge, just as much as luma does.
    const double shown = folded(pixel, border_, pixels_[axis]), inside = std::clamp(shown, 0.0, pixels_[axis] - 1.0);
    sample = std::clamp((inside - origin_px_[axis]) * scale_[axis], 0.0, samples_[axis] - 1.0) + (shown - inside);
  }
  return rounding_.position32(brought_near(sample, border_, samples_[axis]) * rounding_.steps_per_sample);
}

}  // namespace camwarp
