#include "selfdrive/pipeline/types.h"

#include "selfdrive/pipeline/tensor_spec.h"

namespace camwarp {

std::vector<TensorInfo> describe_tensors(const Rig& rig) {
  std::vector<TensorInfo> tensors;
  for (TensorSpec& spec : tensor_specs(rig)) tensors.push_back(std::move(spec.info));
  return tensors;
}

std::vector<int> outputs_in_tensor(const Rig& rig, std::string_view tensor) { return tensor_spec(rig, tensor).outputs; }

Pose pose_of(const RigCamera& camera, const Calibration& calibration) {
  if (calibration.id == 0) return camera.model.pose;
  const auto [roll, pitch, yaw] = calibration.rpy_rad;
  return Pose::from_rpy_deg({deg_from_rad(roll), deg_from_rad(pitch), deg_from_rad(yaw)},
                            calibration.position_m.value_or(camera.model.pose.position_m));
}

Calibration calibration_of(std::string_view camera, const Pose& pose) {
  const auto [roll, pitch, yaw] = pose.rpy_deg();
  return {.camera = std::string(camera),
          .rpy_rad = {rad_from_deg(roll), rad_from_deg(pitch), rad_from_deg(yaw)},
          .position_m = pose.position_m};
}

Calibration openpilot_calibration(std::string_view camera, const std::array<double, 3>& rpy_rad) {
  Calibration calibration = calibration_of(camera, Pose::from_openpilot_rpy(rpy_rad));
  calibration.position_m.reset();
  return calibration;
}

}  // namespace camwarp
