#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "transforms/geometry/linear.h"

namespace [[gnu::visibility("default")]] camwarp {

enum class LensModel : uint8_t {
  kPinhole,
  kRadtan,
  kFisheye,
  kDoubleSphere,
  kEucm,
  kOmni,
  kAdobeRectilinear,
  kAdobeFisheye,
  kPtguiRectilinear,
  kPtguiFisheye,
  kPtguiCircular,
  kWoodscape,
};
inline constexpr std::array<std::string_view, 12> kLensModelNames = {
    "pinhole",           "radtan",        "fisheye",           "double_sphere", "eucm",           "omni",
    "adobe_rectilinear", "adobe_fisheye", "ptgui_rectilinear", "ptgui_fisheye", "ptgui_circular", "woodscape"};

constexpr std::string_view name_of(LensModel model) { return kLensModelNames[static_cast<size_t>(model)]; }
constexpr bool is_ptgui(LensModel model) {
  return model == LensModel::kPtguiRectilinear || model == LensModel::kPtguiFisheye ||
         model == LensModel::kPtguiCircular;
}

// The formulas are in docs/geometry.md.
struct Lens {
  LensModel model = LensModel::kPinhole;
  Vec2 focal_px = {1, 1};
  Vec2 center_px = {0, 0};
  double skew_px = 0;
  std::array<double, 14> coefficients{};  // In the model's order; the rest are 0.
  // `ptgui_*`: R / focal, where R is half the shorter side of the calibrated image.
  double unit_radius = 1;
  double max_angle_deg = 180;

  Mat3 matrix() const { return {focal_px[0], skew_px, center_px[0], 0, focal_px[1], center_px[1], 0, 0, 1}; }
  // Whether it is a pinhole, by its model or because all its terms are 0.
  bool is_ideal() const;
  // Throws InputError unless the model takes that many.
  void set_coefficients(std::span<const double> values);
  // Throws InputError for a number that is not finite or is outside the model's range.
  void check() const;

  bool operator==(const Lens&) const = default;
};

// A lens made ready to project: it knows the angle at which its curve turns back or has a pole.
class LensProjector {
 public:
  explicit LensProjector(const Lens& lens);

  // The pixel that shows a ray of any length, given in optical axes. Nothing past limit_rad().
  std::optional<Vec2> project(const Vec3& ray) const;
  // The unit ray that a pixel shows, if there is one. Iterative, and far slower than project().
  std::optional<Vec3> unproject(const Vec2& pixel) const;

  // The widest angle from the axis that the lens sees.
  double limit_rad() const { return limit_rad_; }
  // Whether that limit is a fold or pole, and not max_angle_deg or the end of the model's range.
  bool turns_back() const { return turns_back_; }

 private:
  Vec2 distort(const Vec3& ray) const;
  bool grows_at(double theta) const;
  void find_turning_angle();

  Lens lens_;
  Mat3 tilt_ = kIdentity;
  double limit_rad_ = 0;
  double limit_cos_ = 1;
  bool turns_back_ = false;
};

}  // namespace camwarp
