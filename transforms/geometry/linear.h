#pragma once

#include <array>
#include <numbers>
#include <optional>

namespace [[gnu::visibility("default")]] camwarp {

using Vec2 = std::array<double, 2>;
using Vec3 = std::array<double, 3>;
using Mat3 = std::array<double, 9>;  // Row-major.
using Mat4 = std::array<double, 16>;

inline constexpr Mat3 kIdentity = {1, 0, 0, 0, 1, 0, 0, 0, 1};

constexpr double rad_from_deg(double degrees) { return degrees * (std::numbers::pi / 180); }
constexpr double deg_from_rad(double radians) { return radians * (180 / std::numbers::pi); }

constexpr Vec3 transformed(const Mat3& m, const Vec3& v) {
  return {m[0] * v[0] + m[1] * v[1] + m[2] * v[2], m[3] * v[0] + m[4] * v[1] + m[5] * v[2],
          m[6] * v[0] + m[7] * v[1] + m[8] * v[2]};
}

constexpr double dot(const Vec3& a, const Vec3& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }
constexpr Vec3 difference(const Vec3& a, const Vec3& b) { return {a[0] - b[0], a[1] - b[1], a[2] - b[2]}; }

Mat3 product(const Mat3& a_from_b, const Mat3& b_from_c);
Mat3 transposed(const Mat3& m);
// Nothing for a matrix that is singular or not finite.
std::optional<Mat3> inverted(const Mat3& m);

}  // namespace camwarp
