#pragma once

#include "transforms/geometry/linear.h"

namespace [[gnu::visibility("default")]] camwarp {

// A camera's place on the vehicle. Vehicle and body axes: x forward, y left, z up; the ground is z = 0.
// Store and send the twelve numbers as they are: a trip through angles does not give the same bits back.
struct Pose {
  Mat3 vehicle_from_body = kIdentity;
  Vec3 position_m = {0, 0, 0};

  // Rz(yaw) Ry(pitch) Rx(roll). Positive pitch looks down, positive yaw left.
  static Pose from_rpy_deg(const Vec3& rpy_deg, const Vec3& position_m = {});
  // From openpilot's rpyCalib, in radians.
  static Pose from_openpilot_rpy(const Vec3& rpy_rad, const Vec3& position_m = {});
  // Optical axes: x right, y down, z forward.
  static Pose from_optical(const Mat3& vehicle_from_optical, const Vec3& position_m = {});
  // Both of these are vehicle_from_body, and throw InputError for what is no rotation and translation.
  static Pose from_quaternion_xyzw(const std::array<double, 4>& quaternion, const Vec3& position_m = {});
  static Pose from_matrix(const Mat4& vehicle_from_body);

  Vec3 rpy_deg() const;
  Mat3 optical_from_vehicle() const;
  // Whether every number is finite and the matrix is a rotation, to within 1e-4.
  bool is_valid() const;

  bool operator==(const Pose&) const = default;
};

}  // namespace camwarp
