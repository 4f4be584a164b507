#include "transforms/geometry/projection.h"

#include "common/error.h"
#include "transforms/geometry/make_map.h"
#include "transforms/geometry/trig.h"

namespace camwarp {
namespace {

bool is_turned(const View& view) { return view.flip || view.rotate_deg != 0; }

Vec2 column_terms(const View& view, Size size, double x) {
  const double right_rad = view.type == ViewType::kCylinder ? (x - view.center_px[0]) / view.focal_px[0]
                                                            : 2 * kPi * (x + 0.5) / size.width - kPi;
  return {trig::sin(right_rad), trig::cos(right_rad)};
}

Vec2 row_terms(const View& view, Size size, double y) {
  if (view.type == ViewType::kCylinder) return {(y - view.center_px[1]) / view.focal_px[1], 1};
  const double down_rad = kPi * (y + 0.5) / size.height - kPi / 2;
  return {trig::sin(down_rad), trig::cos(down_rad)};
}

// Where a `resize` view shows the image, before `flip` and `rotate_deg`.
Box resize_window(const View& view, Size camera_size, Size output_size) {
  const bool fills_output = view.fit != Fit::kLetterbox && !view.scaled_size && !view.offset_px;
  const Box image = fills_output ? Box{} : Box::around(place_image(view, camera_size, output_size));
  return view.rotate_deg == 0 ? image : image.within(Box::around({.size = output_size}));
}

// Scaled so that the output's centre has w > 0, and so that an affine matrix has w = 1.
Mat3 facing_forward(Mat3 m, Size size) {
  if (!inverted(m)) refuse("the view's matrix is singular or not finite, so it gives no picture");
  const double center_w = m[6] * (size.width - 1) / 2 + m[7] * (size.height - 1) / 2 + m[8];
  const double sign = center_w != 0 ? center_w : m[7] != 0 ? m[7] : m[6];
  const double divisor = m[6] == 0 && m[7] == 0 ? m[8] : std::copysign(1.0, sign);
  for (double& value : m) value /= divisor;
  return m;
}

}  // namespace

Mat3 optical_from_view(const CameraModel& camera, const View& view) {
  const auto [cx, cy] = view.center_px;
  if (view.type == ViewType::kGround) {
    const double m = view.metres_per_pixel;
    const auto [x, y, z] = camera.pose.position_m;
    // From the ground itself all of it lies on the horizon, and from below it is mirrored. No lens sees a zero ray.
    if (z <= 0) return {};
    return product(camera.pose.optical_from_vehicle(), {0, -m, cy * m - x, -m, 0, cx * m - y, 0, 0, -z});
  }
  const Pose real = view.frame == ViewFrame::kVehicle ? camera.pose : Pose{};
  const Mat3 turn =
      product(real.optical_from_vehicle(), transposed(Pose::from_rpy_deg(view.rpy_deg).optical_from_vehicle()));
  if (view.is_curved()) return turn;
  const auto [fx, fy] = view.focal_px;
  return product(turn, {1 / fx, 0, -cx / fx, 0, 1 / fy, -cy / fy, 0, 0, 1});
}

Vec3 view_direction(const View& view, Size output_size, const Vec2& pixel) {
  if (!view.is_curved()) return {pixel[0], pixel[1], 1};
  const Vec2 column = column_terms(view, output_size, pixel[0]), row = row_terms(view, output_size, pixel[1]);
  return {row[1] * column[0], row[0], row[1] * column[1]};
}

GridDirections::GridDirections(const View& view, Size output_size, const Grid& grid) : grid_(grid) {
  if (!view.is_curved()) return;
  for (int i = 0; i < grid.size.width; ++i) columns_.push_back(column_terms(view, output_size, grid.pixel(i, 0)[0]));
  for (int j = 0; j < grid.size.height; ++j) rows_.push_back(row_terms(view, output_size, grid.pixel(0, j)[1]));
}

std::optional<Mat3> camera_from_output(const CameraModel& camera, const View& view, Size size) {
  if (view.type == ViewType::kMatrix) return facing_forward(view.camera_from_output, size);
  if (view.type == ViewType::kResize) {
    const Rect image = place_image(view, camera.size, size);
    const double sx = 1.0 * camera.size.width / image.size.width, sy = 1.0 * camera.size.height / image.size.height;
    const Mat3 camera_from_placed = {sx, 0, (0.5 - image.x) * sx - 0.5, 0, sy, (0.5 - image.y) * sy - 0.5, 0, 0, 1};
    return is_turned(view) ? product(camera_from_placed, placed_from_output(view, size)) : camera_from_placed;
  }
  if (view.is_curved() || !camera.lens || camera.lens->model != LensModel::kPinhole) return std::nullopt;
  return product(camera.lens->matrix(), optical_from_view(camera, view));
}

Projection::Projection(const CameraModel& camera, const View& view, Size output_size, bool image_only)
    : circle_(camera.crop_circle) {
  if (view.needs_lens()) {
    lens_.emplace(*camera.lens);
    optical_from_view_ = optical_from_view(camera, view);
  }
  if (view.type == ViewType::kEquirect && view.frame == ViewFrame::kVehicle && std::isfinite(view.radius_m)) {
    Vec3 to_center;
    for (int i = 0; i < 3; ++i) to_center[i] = (view.position_m[i] - camera.pose.position_m[i]) / view.radius_m;
    ray_offset_ = transformed(camera.pose.optical_from_vehicle(), to_center);
  }
  if (!view.needs_lens() || camera.lens->max_angle_deg >= 90)
    homography_ = camera_from_output(camera, view, output_size);
  if (view.type == ViewType::kResize) {
    window_ = resize_window(view, camera.size, output_size);
    if (is_turned(view)) placed_from_output_ = placed_from_output(view, output_size);
  }
  if (camera.crop) box_ = Box::around(*camera.crop);
  image_ = box_.within(Box::around({.size = camera.size}));
  if (image_only) box_ = image_;
}

Vec2 Projection::clipped(Vec2 pixel) const {
  if (circle_) {
    const auto [cx, cy] = circle_->center_px;
    const double dx = pixel[0] - cx, dy = pixel[1] - cy, scale = circle_->radius_px / std::sqrt(dx * dx + dy * dy);
    if (scale < 1) pixel = {cx + dx * scale, cy + dy * scale};
  }
  for (int axis = 0; axis < 2; ++axis)
    pixel[axis] = std::min(std::max(pixel[axis], image_.low[axis]), image_.high[axis]);
  return pixel;
}

Vec2 Projection::mirrored(Vec2 pixel) const {
  if (circle_) {
    const auto [cx, cy] = circle_->center_px;
    const double dx = pixel[0] - cx, dy = pixel[1] - cy, distance = std::sqrt(dx * dx + dy * dy);
    if (distance > circle_->radius_px) {
      const double scale = std::max(0.0, 2 * circle_->radius_px - distance) / distance;
      pixel = {cx + dx * scale, cy + dy * scale};
    }
  }
  for (int axis = 0; axis < 2; ++axis) {
    const double low = box_.low[axis], high = box_.high[axis];
    double& value = pixel[axis];
    if (value < low) value = std::min(2 * low - value, high);
    if (value > high) value = std::max(2 * high - value, low);
  }
  return pixel;
}

std::vector<Projection> make_projections(std::span<const CameraModel> cameras, const View& view, Size output_size,
                                         bool image_only) {
  if (cameras.empty() || cameras.size() > kMaxCameras) {
    refuse("an output takes 1 to {} cameras, not {}", kMaxCameras, cameras.size());
  }
  const auto within_limits = [](Size size) {
    if (std::min(size.width, size.height) < 1 || std::max(size.width, size.height) > kMaxSidePx) {
      refuse("a size of {}x{} is outside the limits: each side must be 1 to {}", size.width, size.height, kMaxSidePx);
    }
  };
  within_limits(output_size);
  view.check_camera_count(cameras.size());
  std::vector<Projection> projections;
  projections.reserve(cameras.size());
  for (const CameraModel& camera : cameras) {
    within_limits(camera.size);
    if (view.needs_lens()) {
      if (!camera.lens) refuse("a {} view needs a `lens` for each of its cameras", name_of(view.type));
      camera.lens->check();
    }
    projections.emplace_back(camera, view, output_size, image_only || cameras.size() > 1);
  }
  return projections;
}

std::optional<Sight> clipped_sight(std::span<const Projection> projections, const View& view, Size output_size,
                                   const Vec2& pixel) {
  const Vec3 direction = view_direction(view, output_size, pixel);
  const auto is_in_image = [&](const std::optional<Sight>& sight) {
    return sight && projections[sight->camera].clipped(sight->pixel) == sight->pixel;
  };
  const std::optional<Sight> own = best_sight(projections, direction);
  if (is_in_image(own)) return own;
  constexpr std::array<Vec2, 8> kSteps = {{{1, 0}, {-1, 0}, {0, 1}, {0, -1}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1}}};
  for (const auto& [dx, dy] : kSteps) {
    std::optional<Sight> beside =
        best_sight(projections, view_direction(view, output_size, {pixel[0] + dx, pixel[1] + dy}));
    if (!is_in_image(beside)) continue;
    const Projection& projection = projections[beside->camera];
    beside->pixel = projection.clipped(projection.pixel(direction).value_or(beside->pixel));
    return beside;
  }
  return own;
}

}  // namespace camwarp
