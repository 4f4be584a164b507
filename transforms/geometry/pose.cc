#include "transforms/geometry/pose.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "transforms/geometry/trig.h"

namespace camwarp {
namespace {

constexpr Mat3 kOpticalFromBody = {0, -1, 0, 0, 0, -1, 1, 0, 0};

Mat3 rotation(double roll_rad, double pitch_rad, double yaw_rad) {
  const double sr = trig::sin(roll_rad), cr = trig::cos(roll_rad);
  const double sp = trig::sin(pitch_rad), cp = trig::cos(pitch_rad);
  const double sy = trig::sin(yaw_rad), cy = trig::cos(yaw_rad);
  return product(product({cy, -sy, 0, sy, cy, 0, 0, 0, 1}, {cp, 0, sp, 0, 1, 0, -sp, 0, cp}),
                 {1, 0, 0, 0, cr, -sr, 0, sr, cr});
}

}  // namespace

Pose Pose::from_rpy_deg(const Vec3& rpy_deg, const Vec3& position_m) {
  return {rotation(rad_from_deg(rpy_deg[0]), rad_from_deg(rpy_deg[1]), rad_from_deg(rpy_deg[2])), position_m};
}

Pose Pose::from_openpilot_rpy(const Vec3& rpy_rad, const Vec3& position_m) {
  // rpyCalib is the opposite rotation (device from calibrated), in axes whose y is right and z down.
  return {transposed(rotation(rpy_rad[0], -rpy_rad[1], -rpy_rad[2])), position_m};
}

Pose Pose::from_optical(const Mat3& vehicle_from_optical, const Vec3& position_m) {
  return {product(vehicle_from_optical, kOpticalFromBody), position_m};
}

Pose Pose::from_quaternion_xyzw(const std::array<double, 4>& quaternion, const Vec3& position_m) {
  const auto [qx, qy, qz, qw] = quaternion;
  const double length = std::sqrt(qx * qx + qy * qy + qz * qz + qw * qw);
  // Loose enough for numbers typed to two places.
  if (!(std::abs(length - 1) <= 0.01)) refuse("a rotation's quaternion has length 1, not {:g}", length);
  const double x = qx / length, y = qy / length, z = qz / length, w = qw / length;
  return {{1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w),  //
           2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w),  //
           2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)},
          position_m};
}

Pose Pose::from_matrix(const Mat4& m) {
  const Vec3 last_row = {m[12], m[13], m[14]};
  if (!(dot(last_row, last_row) < 1e-12 && std::abs(m[15] - 1) < 1e-6)) {
    refuse("a pose's matrix is given row by row and ends in 0, 0, 0, 1, not {:g}, {:g}, {:g}, {:g}; is it transposed?",
           m[12], m[13], m[14], m[15]);
  }
  const Pose pose = {{m[0], m[1], m[2], m[4], m[5], m[6], m[8], m[9], m[10]}, {m[3], m[7], m[11]}};
  if (!pose.is_valid()) {
    refuse("the matrix scales, shears or mirrors, or is not finite. Its 3x3 part must be a rotation, to five places");
  }
  return pose;
}

Vec3 Pose::rpy_deg() const {
  const Mat3& m = vehicle_from_body;
  const double level = std::sqrt(m[0] * m[0] + m[3] * m[3]);
  const double pitch = deg_from_rad(trig::atan2(-m[6], level));
  // Looking straight up or down, roll and yaw are one angle.
  if (level < 1e-9) return {0, pitch, deg_from_rad(trig::atan2(-m[1], m[4]))};
  return {deg_from_rad(trig::atan2(m[7], m[8])), pitch, deg_from_rad(trig::atan2(m[3], m[0]))};
}

Mat3 Pose::optical_from_vehicle() const { return product(kOpticalFromBody, transposed(vehicle_from_body)); }

bool Pose::is_valid() const {
  const Mat3& m = vehicle_from_body;
  const Mat3 square = product(m, transposed(m));
  for (size_t i = 0; i < square.size(); ++i) {
    if (!(std::abs(square[i] - kIdentity[i]) <= 1e-4)) return false;
  }
  const double determinant =
      m[0] * (m[4] * m[8] - m[5] * m[7]) - m[1] * (m[3] * m[8] - m[5] * m[6]) + m[2] * (m[3] * m[7] - m[4] * m[6]);
  return determinant > 0 && std::ranges::all_of(position_m, [](double value) { return std::isfinite(value); });
}

}  // namespace camwarp
