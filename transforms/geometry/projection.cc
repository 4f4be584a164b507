#include "transforms/geometry/projection.h"

#include "common/error.h"
#include "transforms/geometry/make_map.h"
#include "transforms/geometry/trig.h"

namespace camwarp {
namespace {

constexpr double kPi = std::numbers::pi;

bool is_curved(const View& view) { return view.type == ViewType::kEquirect || view.type == ViewType::kCylinder; }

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

// Where the whole camera image lands in a `resize` output: on whole pixels, as resizing and then padding or cropping
// would put it.
struct Placement {
  Vec2 corner;
  Vec2 size;
};

Placement resized_image(const View& view, Size camera_size, Size output_size) {
  const Vec2 from = {1.0 * camera_size.width, 1.0 * camera_size.height};
  const Vec2 to = {1.0 * output_size.width, 1.0 * output_size.height};
  Placement placement = {{0, 0}, to};
  if (view.fit == Fit::kStretch) return placement;
  const int tight = (to[0] * from[1] < to[1] * from[0]) == (view.fit == Fit::kLetterbox) ? 0 : 1, loose = 1 - tight;
  placement.size[loose] = std::max(1.0, std::nearbyint(from[loose] * to[tight] / from[tight]));
  if (view.anchor == Anchor::kCenter) placement.corner[loose] = std::trunc((to[loose] - placement.size[loose]) / 2);
  return placement;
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

// Takes a view_direction() to a ray in the camera's optical axes.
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
  if (is_curved(view)) return turn;
  const auto [fx, fy] = view.focal_px;
  return product(turn, {1 / fx, 0, -cx / fx, 0, 1 / fy, -cy / fy, 0, 0, 1});
}

}  // namespace

Vec3 view_direction(const View& view, Size output_size, const Vec2& pixel) {
  if (!is_curved(view)) return {pixel[0], pixel[1], 1};
  const Vec2 column = column_terms(view, output_size, pixel[0]), row = row_terms(view, output_size, pixel[1]);
  return {row[1] * column[0], row[0], row[1] * column[1]};
}

GridDirections::GridDirections(const View& view, Size output_size, const Grid& grid) : grid_(grid) {
  if (!is_curved(view)) return;
  for (int i = 0; i < grid.size.width; ++i) columns_.push_back(column_terms(view, output_size, grid.pixel(i, 0)[0]));
  for (int j = 0; j < grid.size.height; ++j) rows_.push_back(row_terms(view, output_size, grid.pixel(0, j)[1]));
}

std::optional<Mat3> camera_from_output(const CameraModel& camera, const View& view, Size size) {
  if (view.type == ViewType::kMatrix) return facing_forward(view.camera_from_output, size);
  if (view.type == ViewType::kResize) {
    const auto [corner, extent] = resized_image(view, camera.size, size);
    const double sx = camera.size.width / extent[0], sy = camera.size.height / extent[1];
    return Mat3{sx, 0, (0.5 - corner[0]) * sx - 0.5, 0, sy, (0.5 - corner[1]) * sy - 0.5, 0, 0, 1};
  }
  if (is_curved(view) || !camera.lens || camera.lens->model != LensModel::kPinhole) return std::nullopt;
  const Lens& lens = *camera.lens;
  return product({lens.focal_px[0], lens.skew_px, lens.center_px[0], 0, lens.focal_px[1], lens.center_px[1], 0, 0, 1},
                 optical_from_view(camera, view));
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
  if (view.type == ViewType::kResize && view.fit == Fit::kLetterbox) {
    const auto [corner, extent] = resized_image(view, camera.size, output_size);
    window_ = {{corner[0] - 0.5, corner[1] - 0.5}, {corner[0] + extent[0] - 0.5, corner[1] + extent[1] - 0.5}};
  }
  if (image_only) box_ = Box::around({.size = camera.size});
  if (camera.crop) {
    const Box crop = Box::around(*camera.crop);
    for (int axis = 0; axis < 2; ++axis) {
      box_.low[axis] = std::max(box_.low[axis], crop.low[axis]);
      box_.high[axis] = std::min(box_.high[axis], crop.high[axis]);
    }
  }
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
  if (cameras.size() > 1 && !view.follows_pose()) {
    refuse("a {} view{} belongs to one camera; several cameras need a view in the vehicle frame", name_of(view.type),
           view.needs_lens() ? " with `frame: camera`" : "");
  }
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

}  // namespace camwarp
