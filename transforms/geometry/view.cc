#include "transforms/geometry/view.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "transforms/geometry/trig.h"

namespace camwarp {
namespace {

Size fitted_size(Fit fit, Size from, Size to) {
  if (fit == Fit::kStretch) return to;
  const auto scaled = [](double side, double after, double before) {
    return static_cast<int>(std::max(1.0, std::nearbyint(side * after / before)));
  };
  const bool is_wider = to.width * from.height < to.height * from.width;
  if (is_wider == (fit == Fit::kLetterbox)) return {to.width, scaled(from.height, to.width, from.width)};
  return {scaled(from.width, to.height, from.height), to.height};
}

// Exact at the quarter turns, which only move pixels.
Vec2 sine_and_cosine(double angle_deg) {
  const double reduced_deg = std::fmod(angle_deg, 360);
  const Vec2 both = {trig::sin(rad_from_deg(reduced_deg)), trig::cos(rad_from_deg(reduced_deg))};
  return std::fmod(reduced_deg, 90) == 0 ? Vec2{std::round(both[0]), std::round(both[1])} : both;
}

}  // namespace

void View::check_camera_count(size_t cameras) const {
  if (cameras == 1 || follows_pose()) return;
  refuse("a {} view{} belongs to one camera; several cameras need a view in the vehicle frame", name_of(type),
         needs_lens() ? " with `frame: camera`" : "");
}

Rect place_image(const View& view, Size camera_size, Size output_size) {
  const Size size = view.scaled_size ? *view.scaled_size : fitted_size(view.fit, camera_size, output_size);
  if (view.offset_px) return {(*view.offset_px)[0], (*view.offset_px)[1], size};
  if (view.anchor == Anchor::kTopLeft) return {0, 0, size};
  const int spare_x = output_size.width - size.width, spare_y = output_size.height - size.height;
  return {spare_x / 2, view.anchor == Anchor::kBottom ? spare_y : spare_y / 2, size};
}

Mat3 placed_from_output(const View& view, Size output_size) {
  const auto [sine, cosine] = sine_and_cosine(view.rotate_deg);
  const double cx = (output_size.width - 1) / 2.0, cy = (output_size.height - 1) / 2.0;
  const double mirror = view.flip ? -1 : 1;
  const double xx = mirror * cosine, xy = -mirror * sine, yx = sine, yy = cosine;
  return {xx, xy, cx - xx * cx - xy * cy, yx, yy, cy - yx * cx - yy * cy, 0, 0, 1};
}

}  // namespace camwarp
