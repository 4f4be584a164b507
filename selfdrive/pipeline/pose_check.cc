#include "selfdrive/pipeline/pose_check.h"

#include <vector>

#include "common/error.h"
#include "selfdrive/pipeline/types.h"
#include "transforms/geometry/linear.h"

namespace camwarp {

void check_pose(const Rig& rig, const Calibration& calibration, std::span<const Calibration> in_use) {
  std::vector<Pose> poses = rig.poses();
  for (const Calibration& other : in_use) {
    if (const int index = rig.find_camera(other.camera); index >= 0) poses[index] = pose_of(rig.cameras[index], other);
  }
  const int camera = rig.camera_index(calibration.camera);
  poses[camera] = pose_of(rig.cameras[camera], calibration);
  if (!poses[camera].is_valid()) {
    refuse("camera \"{}\": a calibration's angles and position must be finite numbers", calibration.camera);
  }
  if (const int output = output_without_picture(rig, poses, camera); output >= 0) {
    const auto [roll, pitch, yaw] = calibration.rpy_rad;
    refuse(
        "with roll {:.4g}, pitch {:.4g} and yaw {:.4g} degrees, camera \"{}\" would leave output \"{}\" with no "
        "picture. Were degrees given for radians?",
        deg_from_rad(roll), deg_from_rad(pitch), deg_from_rad(yaw), calibration.camera, rig.outputs[output].name);
  }
}

}  // namespace camwarp
