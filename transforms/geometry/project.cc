#include "transforms/geometry/project.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "common/error.h"
#include "transforms/geometry/make_map.h"
#include "transforms/geometry/projection.h"
#include "transforms/geometry/trig.h"

namespace camwarp {
namespace {

Vec3 row_of(const Mat3& m, size_t row) { return {m[3 * row], m[3 * row + 1], m[3 * row + 2]}; }
Vec3 scaled(const Vec3& v, double factor) { return {v[0] * factor, v[1] * factor, v[2] * factor}; }
Vec3 unit(const Vec3& v) { return scaled(v, 1 / std::sqrt(dot(v, v))); }
Vec3 cross(const Vec3& a, const Vec3& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

Mat4 affine(const Mat3& m, const Vec3& shift) {
  return {m[0], m[1], m[2], shift[0], m[3], m[4], m[5], shift[1], m[6], m[7], m[8], shift[2], 0, 0, 0, 1};
}

// A view at its camera's position.
struct Pinhole {
  Mat3 intrinsics;
  Mat3 optical_from_vehicle;
};

// A matrix with perspective turns the camera: its last row is the new axis, and its second gives down.
Pinhole behind_matrix(const Mat3& output_from_optical, const Pose& pose) {
  const Mat3& m = output_from_optical;
  Pinhole pinhole = {m, pose.optical_from_vehicle()};
  if (m[6] != 0 || m[7] != 0) {
    const Vec3 z = unit(row_of(m, 2)), x = unit(cross(row_of(m, 1), z)), y = cross(z, x);
    const Mat3 turn = {x[0], x[1], x[2], y[0], y[1], y[2], z[0], z[1], z[2]};
    pinhole = {product(m, transposed(turn)), product(turn, pinhole.optical_from_vehicle)};
    pinhole.intrinsics[3] = pinhole.intrinsics[6] = pinhole.intrinsics[7] = 0;
  }
  const double last = pinhole.intrinsics[8];
  for (double& value : pinhole.intrinsics) value /= last;
  return pinhole;
}

Mat3 output_from_camera(const CameraModel& camera, const View& view, Size size) {
  return inverted(*camera_from_output(camera, view, size)).value_or(Mat3{});
}

// Nothing where the view is blind. A `matrix` or `resize` view is taken to have an ideal lens.
std::optional<Pinhole> pinhole_of(const CameraModel& camera, const View& view, Size size) {
  const auto [cx, cy] = view.center_px;
  if (view.type == ViewType::kPinhole) {
    const Mat3 turn = Pose::from_rpy_deg(view.rpy_deg).optical_from_vehicle();
    return Pinhole{{view.focal_px[0], 0, cx, 0, view.focal_px[1], cy, 0, 0, 1},
                   view.frame == ViewFrame::kVehicle ? turn : product(turn, transposed(camera.pose.vehicle_from_body))};
  }
  if (view.type == ViewType::kGround) {
    // The ground from above is what the camera would see if it looked straight down.
    const double m = view.metres_per_pixel;
    const auto [x, y, z] = camera.pose.position_m;
    if (z <= 0) return std::nullopt;
    return Pinhole{{z / m, 0, cx - y / m, 0, z / m, cy - x / m, 0, 0, 1}, {0, -1, 0, -1, 0, 0, 0, 0, -1}};
  }
  return behind_matrix(product(output_from_camera(camera, view, size), camera.lens->matrix()), camera.pose);
}

// Where the output would show what one camera sees, if no other camera or edge came between.
class PointProjector {
 public:
  PointProjector(const CameraModel& camera, const View& view, Size size)
      : view_(view),
        size_(size),
        position_m_(camera.pose.position_m),
        pinhole_(view.is_curved() ? std::nullopt : pinhole_of(camera, view, size)),
        optical_from_vehicle_(camera.pose.optical_from_vehicle()) {
    if (view.is_curved())
      view_from_vehicle_ = product(transposed(optical_from_view(camera, view)), optical_from_vehicle_);
    if (!view.needs_lens()) {
      lens_.emplace(*camera.lens);
      output_from_camera_ = output_from_camera(camera, view, size);
    }
  }

  std::optional<Vec3> operator()(const Vec3& point_m) const {
    const Vec3 ray = difference(point_m, position_m_);
    if (view_.type == ViewType::kCylinder) return on_cylinder(ray);
    if (view_.type == ViewType::kEquirect) return on_sphere(ray);
    if (!pinhole_) return std::nullopt;
    const Vec3 optical = transformed(pinhole_->optical_from_vehicle, ray);
    Vec3 image = transformed(pinhole_->intrinsics, optical);
    if (lens_) {
      const std::optional<Vec2> pixel = lens_->project(transformed(optical_from_vehicle_, ray));
      if (!pixel) return std::nullopt;
      image = transformed(output_from_camera_, {(*pixel)[0], (*pixel)[1], 1});
    }
    if (!(image[2] > 0)) return std::nullopt;
    return Vec3{image[0] / image[2], image[1] / image[2], optical[2]};
  }

 private:
  Vec3 on_cylinder(const Vec3& ray) const {
    const auto [right, down, forward] = transformed(view_from_vehicle_, ray);
    const double radius = std::sqrt(right * right + forward * forward), turn_px = 2 * kPi * view_.focal_px[0];
    double u = view_.center_px[0] + view_.focal_px[0] * trig::atan2(right, forward);
    // The output may reach past straight behind.
    if (u < -0.5 || u > size_.width - 0.5) u -= turn_px * std::floor((u + 0.5) / turn_px);
    return {u, view_.center_px[1] + view_.focal_px[1] * down / radius, radius};
  }

  std::optional<Vec3> on_sphere(const Vec3& ray) const {
    Vec3 direction = ray;
    if (view_.frame == ViewFrame::kVehicle && std::isfinite(view_.radius_m)) {
      // The ray is drawn where it leaves the sphere.
      const Vec3 along = unit(ray), to_center = difference(view_.position_m, position_m_);
      const double nearest = dot(along, to_center);
      const double reach =
          nearest + std::sqrt(view_.radius_m * view_.radius_m + nearest * nearest - dot(to_center, to_center));
      if (!(reach > 0)) return std::nullopt;
      direction = difference(scaled(along, reach), to_center);
    }
    const auto [right, down, forward] = transformed(view_from_vehicle_, direction);
    const double right_rad = trig::atan2(right, forward);
    const double down_rad = trig::atan2(down, std::sqrt(right * right + forward * forward));
    return Vec3{(right_rad / (2 * kPi) + 0.5) * size_.width - 0.5, (down_rad / kPi + 0.5) * size_.height - 0.5,
                std::sqrt(dot(ray, ray))};
  }

  View view_;
  Size size_;
  Vec3 position_m_;
  std::optional<Pinhole> pinhole_;
  Mat3 optical_from_vehicle_;
  Mat3 view_from_vehicle_{};           // Curved views.
  std::optional<LensProjector> lens_;  // Views of the camera's own pixels.
  Mat3 output_from_camera_{};
};

void check_lenses(std::span<const CameraModel> cameras) {
  if (std::ranges::all_of(cameras, [](const CameraModel& camera) { return camera.lens.has_value(); })) return;
  refuse("the camera needs a `lens` to say where a point of the vehicle's frame lies in its image");
}

}  // namespace

bool has_matrices(std::span<const CameraModel> cameras, const View& view) {
  return cameras.size() == 1 && cameras[0].lens && !view.is_curved() &&
         (view.needs_lens() || cameras[0].lens->is_ideal());
}

void check_has_matrices(std::span<const CameraModel> cameras, const View& view) {
  if (has_matrices(cameras, view)) return;
  constexpr std::string_view kOrProject = "or place points with project(), which takes any lens and view";
  check_lenses(cameras);
  if (view.is_curved()) {
    refuse("no matrix describes this {} view. Use a `pinhole` view, {}", name_of(view.type), kOrProject);
  }
  if (cameras.size() != 1) {
    refuse("no matrix describes a view from several cameras. Give each an output and stack those, {}", kOrProject);
  }
  refuse(
      "no matrix describes a {} view of a {} lens, since it keeps the distortion. Use `view: {{type: pinhole, focal: "
      "F, frame: camera}}`, which removes it, {}",
      name_of(view.type), name_of(cameras[0].lens->model), kOrProject);
}

ViewMatrices view_matrices(std::span<const CameraModel> cameras, const View& view, Size size) {
  check_has_matrices(cameras, view);
  const std::optional<Pinhole> pinhole = pinhole_of(cameras[0], view, size);
  if (!pinhole) return {};
  const Vec3& position_m = cameras[0].pose.position_m;
  const Mat3 image_from_ray = product(pinhole->intrinsics, pinhole->optical_from_vehicle);
  return {pinhole->intrinsics, affine(transposed(pinhole->optical_from_vehicle), position_m),
          affine(image_from_ray, scaled(transformed(image_from_ray, position_m), -1))};
}

std::vector<Vec3> project_points(std::span<const CameraModel> cameras, const View& view, Size size,
                                 std::span<const Vec3> points_m) {
  check_lenses(cameras);
  const std::vector<Projection> projections = make_projections(cameras, view, size, true);
  const Box output = Box::around({.size = size});
  std::vector<Vec3> shown(points_m.size(), {NAN, NAN, NAN});
  for (size_t camera = 0; camera < cameras.size(); ++camera) {
    const PointProjector project(cameras[camera], view, size);
    for (size_t i = 0; i < points_m.size(); ++i) {
      const std::optional<Vec3> point = std::isnan(shown[i][0]) ? project(points_m[i]) : std::nullopt;
      if (!point || !std::ranges::all_of(*point, [](double value) { return std::isfinite(value); })) continue;
      const Vec2 pixel = {(*point)[0], (*point)[1]};
      if (output.margin(pixel) < 0) continue;
      const std::optional<Sight> sight = best_sight(projections, view_direction(view, size, pixel));
      if (sight && sight->camera == static_cast<int>(camera)) shown[i] = *point;
    }
  }
  return shown;
}

bool shows_picture(std::span<const CameraModel> cameras, const View& view, Size size) {
  const std::vector<Projection> projections = make_projections(cameras, view, size, true);
  for (const int most : {1, 16, 256}) {
    const int columns = std::min(size.width, most), rows = std::min(size.height, most);
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        const int x = (2 * column + 1) * size.width / (2 * columns), y = (2 * row + 1) * size.height / (2 * rows);
        if (best_sight(projections, view_direction(view, size, {1.0 * x, 1.0 * y}))) return true;
      }
    }
  }
  return false;
}

}  // namespace camwarp
