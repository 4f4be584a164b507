#include "transforms/geometry/linear.h"

#include <Eigen/Core>
#include <Eigen/LU>
#include <cmath>

namespace camwarp {
namespace {

using RowMajor3 = Eigen::Matrix<double, 3, 3, Eigen::RowMajor>;

RowMajor3 to_eigen(const Mat3& m) { return RowMajor3(m.data()); }

Mat3 from_eigen(const RowMajor3& m) {
  Mat3 result;
  RowMajor3::Map(result.data()) = m;
  return result;
}

}  // namespace

Mat3 product(const Mat3& a_from_b, const Mat3& b_from_c) { return from_eigen(to_eigen(a_from_b) * to_eigen(b_from_c)); }

Mat3 transposed(const Mat3& m) { return from_eigen(to_eigen(m).transpose()); }

std::optional<Mat3> inverted(const Mat3& m) {
  // The determinant is judged against its own terms, so the units of rows and columns do not matter.
  const RowMajor3 size = to_eigen(m).cwiseAbs();
  double terms = 0;
  for (int i = 0; i < 3; ++i) {
    const int j = (i + 1) % 3, k = (i + 2) % 3;
    terms += size(0, i) * (size(1, j) * size(2, k) + size(1, k) * size(2, j));
  }
  if (!(std::abs(to_eigen(m).determinant()) > 1e-12 * terms)) return std::nullopt;
  const RowMajor3 inverse = to_eigen(m).inverse();
  if (!inverse.allFinite()) return std::nullopt;
  return from_eigen(inverse);
}

}  // namespace camwarp
