#pragma once

#include <optional>
#include <span>
#include <vector>

#include "msgs/messages.h"
#include "selfdrive/rig/running_rig.h"

namespace [[gnu::visibility("default")]] camwarp {

// What the pixels of one tensor's newest frame show, given the calibrations that it names and the cameras it lacks.
class TensorGeometry {
 public:
  // For a stack, `part` is the place on its first axis. Throws InputError if the tensor is not one of this rig's.
  TensorGeometry(const Rig& rig, const TensorInfo& info, int part = 0);

  // Of the output's picture, before any packing into planes.
  Size size() const { return output_.format.size; }
  // Per pixel, row by row: 1 where it shows a camera's image; 0 for border, and wherever a missing camera has a share.
  std::vector<uint8_t> valid_mask() const;
  // Takes pixels of the picture back to the camera that is sampled there; CameraPoint::camera is an index into
  // Rig::cameras, and a tile's pixels count from its own corner. Nothing where no camera sees the point.
  std::vector<std::optional<CameraPoint>> to_camera_pixels(std::span<const Vec2> pixels) const;
  // Where the picture shows points of the vehicle frame, as project_points() gives them.
  std::vector<Vec3> project(std::span<const Vec3> points_m) const;

 private:
  RigOutput output_;
  std::vector<CameraModel> cameras_;
  std::vector<bool> is_missing_;
};

}  // namespace camwarp
