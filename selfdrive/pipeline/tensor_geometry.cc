#include "selfdrive/pipeline/tensor_geometry.h"

#include <algorithm>

#include "common/error.h"
#include "selfdrive/pipeline/types.h"
#include "transforms/geometry/project.h"

namespace camwarp {
namespace {

const RigOutput& output_of(const Rig& rig, const TensorInfo& info, int part) {
  const std::vector<int> parts = outputs_in_tensor(rig, info.output);
  if (part < 0 || part >= std::ssize(parts)) {
    refuse("\"{}\" has no part {}, only 0 to {}", info.output, part, parts.size() - 1);
  }
  return rig.outputs[parts[part]];
}

}  // namespace

TensorGeometry::TensorGeometry(const Rig& rig, const TensorInfo& info, int part) : output_(output_of(rig, info, part)) {
  std::vector<Pose> poses = rig.poses();
  for (const Calibration& calibration : info.calibrations) {
    const int camera = rig.camera_index(calibration.camera);
    poses[camera] = pose_of(rig.cameras[camera], calibration);
  }
  cameras_ = output_cameras(rig, output_, poses);
  for (const int camera : output_.cameras) {
    is_missing_.push_back(std::ranges::count(info.missing_cameras, rig.cameras[camera].name) > 0);
  }
}

std::vector<uint8_t> TensorGeometry::valid_mask() const {
  std::vector<uint8_t> mask = camwarp::valid_mask(cameras_, output_.view, size());
  if (std::ranges::count(is_missing_, true) == 0) return mask;

  // Only the map knows how far a feathered seam reaches.
  Map map;
  make_map(cameras_, output_.view, output_.sampling, output_.format, map);
  const GridMap& grid = map.luma;
  for (size_t pixel = 0; pixel < mask.size(); ++pixel) {
    if (grid.camera[pixel] != kNoCamera && is_missing_[grid.camera[pixel]]) mask[pixel] = 0;
    if (grid.first_tap.empty()) continue;
    for (uint32_t tap = grid.first_tap[pixel]; tap < grid.first_tap[pixel + 1]; ++tap) {
      if (is_missing_[grid.taps[tap].camera]) mask[pixel] = 0;
    }
  }
  return mask;
}

std::vector<std::optional<CameraPoint>> TensorGeometry::to_camera_pixels(std::span<const Vec2> pixels) const {
  std::vector<std::optional<CameraPoint>> points = camwarp::to_camera_pixels(cameras_, output_.view, size(), pixels);
  for (std::optional<CameraPoint>& point : points) {
    if (point) point->camera = output_.cameras[point->camera];
  }
  return points;
}

std::vector<Vec3> TensorGeometry::project(std::span<const Vec3> points_m) const {
  return project_points(cameras_, output_.view, size(), points_m);
}

}  // namespace camwarp
