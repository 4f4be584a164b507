#include "transforms/geometry/lens.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "transforms/geometry/trig.h"

namespace camwarp {
namespace {

constexpr Vec2 kUnseen = {NAN, NAN};

struct ModelTerms {
  std::array<size_t, 5> counts;  // The numbers of coefficients allowed; the last repeats.
  std::string_view names;
  bool rectilinear;
};

constexpr std::array<ModelTerms, kLensModelNames.size()> kModelTerms = {{
    {{0, 0, 0, 0, 0}, "no coefficients", true},
    {{4, 5, 8, 12, 14}, "4, 5, 8, 12 or 14 coefficients (k1 k2 p1 p2 [k3 [k4 k5 k6 [s1 s2 s3 s4 [tx ty]]]])", true},
    {{4, 4, 4, 4, 4}, "4 coefficients (k1 k2 k3 k4)", false},
    {{2, 2, 2, 2, 2}, "2 coefficients (xi alpha)", false},
    {{2, 2, 2, 2, 2}, "2 coefficients (alpha beta)", false},
    {{1, 5, 5, 5, 5}, "1 or 5 coefficients (xi [k1 k2 p1 p2])", false},
    {{3, 3, 3, 3, 3}, "3 coefficients (k1 k2 k3)", true},
    {{2, 2, 2, 2, 2}, "2 coefficients (k1 k2)", false},
    {{3, 3, 3, 3, 3}, "3 coefficients (a b c)", true},
    {{3, 3, 3, 3, 3}, "3 coefficients (a b c)", false},
    {{3, 3, 3, 3, 3}, "3 coefficients (a b c)", false},
    {{3, 3, 3, 3, 3}, "3 coefficients (k2 k3 k4, each divided by k1)", false},
}};

const ModelTerms& terms_of(LensModel model) { return kModelTerms[static_cast<size_t>(model)]; }

double length(const Vec3& v) { return std::sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]); }

Vec2 divided(const Vec3& ray, double depth) { return depth > 0 ? Vec2{ray[0] / depth, ray[1] / depth} : kUnseen; }

Vec2 with_tangential(const Vec2& point, double radial_gain, double p1, double p2) {
  const auto [x, y] = point;
  const double r2 = x * x + y * y;
  return {x * radial_gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
          y * radial_gain + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y};
}

// The point at theta from the centre, as an ideal fisheye has it.
Vec2 equidistant(const Vec3& ray) {
  const double rho = std::sqrt(ray[0] * ray[0] + ray[1] * ray[1]);
  if (rho == 0) return {0, 0};
  const double scale = trig::atan2(rho, ray[2]) / rho;
  return {ray[0] * scale, ray[1] * scale};
}

// OpenCV's tilted sensor.
Mat3 tilt_matrix(double tau_x, double tau_y) {
  const double sx = trig::sin(tau_x), cx = trig::cos(tau_x), sy = trig::sin(tau_y), cy = trig::cos(tau_y);
  const Mat3 turn = product({cy, 0, -sy, 0, 1, 0, sy, 0, cy}, {1, 0, 0, 0, cx, sx, 0, -sx, cx});
  return product({turn[8], 0, -turn[2], 0, turn[8], -turn[5], 0, 0, 1}, turn);
}

// The unit ray that an ideal fisheye shows at `point`.
Vec3 ray_at(const Vec2& point) {
  const double theta = std::sqrt(point[0] * point[0] + point[1] * point[1]);
  const double scale = theta > 0 ? trig::sin(theta) / theta : 1;
  return {point[0] * scale, point[1] * scale, trig::cos(theta)};
}

}  // namespace

bool Lens::is_ideal() const { return terms_of(model).rectilinear && coefficients == decltype(coefficients){}; }

void Lens::set_coefficients(std::span<const double> values) {
  const ModelTerms& terms = terms_of(model);
  if (std::ranges::count(terms.counts, values.size()) == 0) {
    refuse("the lens model {} takes {}, not {}", name_of(model), terms.names, values.size());
  }
  coefficients = {};
  std::ranges::copy(values, coefficients.begin());
}

void Lens::check() const {
  const auto finite = [](double value) { return std::isfinite(value); };
  if (!std::ranges::all_of(coefficients, finite) ||
      !std::ranges::all_of(std::array{focal_px[0], focal_px[1], center_px[0], center_px[1], skew_px}, finite)) {
    refuse("the lens has a number that is not finite");
  }
  if (focal_px[0] <= 0 || focal_px[1] <= 0 || !(unit_radius > 0)) {
    refuse("the focal length must be above 0, not [{}, {}]; is the camera calibrated?", focal_px[0], focal_px[1]);
  }
  if (!(max_angle_deg > 0 && max_angle_deg <= 180)) {
    refuse("max_angle_deg is measured from the axis (half the field of view), so it is 0 to 180, not {}",
           max_angle_deg);
  }
  const double first = coefficients[0], second = coefficients[1];
  if (model == LensModel::kDoubleSphere && (first <= -1 || second < 0 || second > 1)) {
    refuse("double_sphere needs xi above -1 and alpha from 0 to 1, not [{}, {}]", first, second);
  }
  if (model == LensModel::kEucm && (first < 0 || first > 1 || second <= 0)) {
    refuse("eucm needs alpha from 0 to 1 and beta above 0, not [{}, {}]", first, second);
  }
  if (model == LensModel::kOmni && first <= -1) refuse("omni needs xi above -1, not {}", first);
}

LensProjector::LensProjector(const Lens& lens) : lens_(lens) {
  if (lens.model == LensModel::kRadtan) tilt_ = tilt_matrix(lens.coefficients[12], lens.coefficients[13]);
  limit_rad_ = std::min(terms_of(lens.model).rectilinear ? kPi / 2 : kPi, rad_from_deg(lens.max_angle_deg));
  if (lens.model != LensModel::kPinhole) find_turning_angle();
  limit_cos_ = trig::cos(limit_rad_);
}

// Whether the picture of a ray still moves outwards as its angle grows. Tangential terms make that depend on the
// direction, so the two models that have them are tried in twelve.
bool LensProjector::grows_at(double theta) const {
  constexpr double kStep = 1e-7, kCos30 = std::numbers::sqrt3 / 2;
  constexpr std::array<double, 12> kCosines = {1, kCos30, .5, 0, -.5, -kCos30, -1, -kCos30, -.5, 0, .5, kCos30};
  const size_t directions = lens_.model == LensModel::kRadtan || lens_.model == LensModel::kOmni ? kCosines.size() : 1;
  const Vec3 inner = ray_at({theta, 0}), outer = ray_at({theta + kStep, 0});
  for (size_t i = 0; i < directions; ++i) {
    const double along_x = kCosines[i], along_y = kCosines[(i + 3) % kCosines.size()];
    const auto radius = [&](const Vec3& ray) {
      const Vec2 point = distort({ray[0] * along_x, ray[0] * along_y, ray[2]});
      return point[0] * along_x + point[1] * along_y;
    };
    const double inner_radius = radius(inner);
    if (!(inner_radius > 0 && radius(outer) > inner_radius)) return false;
  }
  return true;
}

void LensProjector::find_turning_angle() {
  constexpr double kScanStep = rad_from_deg(0.1);
  const double last = limit_rad_ - 1e-6;
  for (double good = 0; good < last;) {
    double bad = std::min(good + kScanStep, last);
    if (grows_at(bad)) {
      good = bad;
      continue;
    }
    for (int halving = 0; halving < 24; ++halving) {
      const double middle = (good + bad) / 2;
      (grows_at(middle) ? good : bad) = middle;
    }
    limit_rad_ = good;
    turns_back_ = true;
    return;
  }
}

// In focal lengths from the centre; not finite past a pole.
Vec2 LensProjector::distort(const Vec3& ray) const {
  const auto& k = lens_.coefficients;
  const auto squared = [](const Vec2& point) { return point[0] * point[0] + point[1] * point[1]; };
  const auto even_polynomial = [&](const Vec2& point) {
    const double r2 = squared(point), gain = 1 + r2 * (k[0] + r2 * (k[1] + r2 * (k[2] + r2 * k[3])));
    return Vec2{point[0] * gain, point[1] * gain};
  };
  const auto ptgui_polynomial = [&](const Vec2& point) {
    const double r = std::sqrt(squared(point)) / lens_.unit_radius;
    const double gain = ((k[0] * r + k[1]) * r + k[2]) * r + (1 - k[0] - k[1] - k[2]);
    return Vec2{point[0] * gain, point[1] * gain};
  };
  const double rho2 = ray[0] * ray[0] + ray[1] * ray[1], z = ray[2];

  switch (lens_.model) {
    case LensModel::kPinhole:
      return divided(ray, z);
    case LensModel::kRadtan: {
      const Vec2 point = divided(ray, z);
      const double r2 = squared(point), below = 1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7]));
      if (!(below > 0)) return kUnseen;
      const auto [x, y] = with_tangential(point, (1 + r2 * (k[0] + r2 * (k[1] + r2 * k[4]))) / below, k[2], k[3]);
      const Vec3 prism = {x + r2 * (k[8] + r2 * k[9]), y + r2 * (k[10] + r2 * k[11]), 1};
      if (k[12] == 0 && k[13] == 0) return {prism[0], prism[1]};
      const Vec3 tilted = transformed(tilt_, prism);
      return divided(tilted, tilted[2]);
    }
    case LensModel::kFisheye:
    case LensModel::kAdobeFisheye:
      return even_polynomial(equidistant(ray));
    case LensModel::kDoubleSphere: {
      const double shifted = k[0] * length(ray) + z;
      return divided(ray, k[1] * std::sqrt(rho2 + shifted * shifted) + (1 - k[1]) * shifted);
    }
    case LensModel::kEucm:
      return divided(ray, k[0] * std::sqrt(k[1] * rho2 + z * z) + (1 - k[0]) * z);
    case LensModel::kOmni: {
      const Vec2 point = divided(ray, z + k[0] * length(ray));
      const double r2 = squared(point);
      return with_tangential(point, 1 + r2 * (k[1] + r2 * k[2]), k[3], k[4]);
    }
    case LensModel::kAdobeRectilinear:
      return even_polynomial(divided(ray, z));
    case LensModel::kPtguiRectilinear:
      return ptgui_polynomial(divided(ray, z));
    case LensModel::kPtguiFisheye:
    case LensModel::kPtguiCircular:
      return ptgui_polynomial(equidistant(ray));
    case LensModel::kWoodscape: {
      const Vec2 point = equidistant(ray);
      const double theta = std::sqrt(squared(point)), gain = 1 + theta * (k[0] + theta * (k[1] + theta * k[2]));
      return {point[0] * gain, point[1] * gain};
    }
  }
  return kUnseen;
}

std::optional<Vec2> LensProjector::project(const Vec3& ray) const {
  if (!(ray[2] > limit_cos_ * length(ray))) return std::nullopt;
  const auto [x, y] = distort(ray);
  const Vec2 pixel = {lens_.focal_px[0] * x + lens_.skew_px * y + lens_.center_px[0],
                      lens_.focal_px[1] * y + lens_.center_px[1]};
  if (!std::isfinite(pixel[0]) || !std::isfinite(pixel[1])) return std::nullopt;
  return pixel;
}

// Newton's method from the axis, over the pictures of an ideal fisheye; a step is halved until it helps.
std::optional<Vec3> LensProjector::unproject(const Vec2& pixel) const {
  const double want_y = (pixel[1] - lens_.center_px[1]) / lens_.focal_px[1];
  const double want_x = (pixel[0] - lens_.center_px[0] - lens_.skew_px * want_y) / lens_.focal_px[0];
  const auto miss_at = [&](const Vec2& point) {
    if (point[0] * point[0] + point[1] * point[1] >= limit_rad_ * limit_rad_) return kUnseen;
    const auto [x, y] = distort(ray_at(point));
    return Vec2{x - want_x, y - want_y};
  };
  const auto size = [](const Vec2& miss) { return miss[0] * miss[0] + miss[1] * miss[1]; };

  Vec2 point = {0, 0}, miss = miss_at(point);
  for (int iteration = 0; iteration < 40; ++iteration) {
    if (size(miss) < 1e-20) return ray_at(point);
    const double dx = point[0] > 0 ? -1e-7 : 1e-7, dy = point[1] > 0 ? -1e-7 : 1e-7;
    const Vec2 by_x = miss_at({point[0] + dx, point[1]}), by_y = miss_at({point[0], point[1] + dy});
    const double a = (by_x[0] - miss[0]) / dx, b = (by_y[0] - miss[0]) / dy;
    const double c = (by_x[1] - miss[1]) / dx, d = (by_y[1] - miss[1]) / dy;
    const Vec2 step = {(b * miss[1] - d * miss[0]) / (a * d - b * c), (c * miss[0] - a * miss[1]) / (a * d - b * c)};
    for (double part = 1;; part /= 2) {
      if (part < 1e-4) return std::nullopt;
      const Vec2 next = {point[0] + part * step[0], point[1] + part * step[1]}, next_miss = miss_at(next);
      if (size(next_miss) < size(miss)) {
        point = next;
        miss = next_miss;
        break;
      }
    }
  }
  return std::nullopt;
}

}  // namespace camwarp
