#include "tools/media/scene.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "transforms/geometry/projection.h"

namespace camwarp {
namespace {

constexpr double kSpeedMps = 15;
constexpr float kLaneM = 3.6F;
constexpr float kPeriodM = 1200;  // The drive starts again after this, before floats get coarse.

struct Color {
  float r, g, b;

  Color operator*(float gain) const { return {r * gain, g * gain, b * gain}; }
};

constexpr Color kHaze = {200, 214, 228};

Color mix(const Color& from, const Color& to, double amount) {
  const float part = std::clamp(static_cast<float>(amount), 0.0F, 1.0F);
  return {from.r + (to.r - from.r) * part, from.g + (to.g - from.g) * part, from.b + (to.b - from.b) * part};
}

void store(const Color& color, uint8_t* rgb) {
  for (const float value : {color.r, color.g, color.b}) *rgb++ = static_cast<uint8_t>(std::clamp(value, 0.0F, 255.0F));
}

// Smooth, from -0.5 to 0.5, with features of size 1.
float noise(float x, float y) {
  if (!(std::abs(x) + std::abs(y) < 1e6F)) return 0;
  const float left = std::floor(x), top = std::floor(y), u = x - left, v = y - top;
  const auto at = [&](int right, int down) {
    uint32_t bits = static_cast<uint32_t>(static_cast<int>(left) + right) * 374761393U +
                    static_cast<uint32_t>(static_cast<int>(top) + down) * 668265263U;
    bits = (bits ^ (bits >> 13)) * 1274126177U;
    return static_cast<float>(bits >> 16) / 65536 - 0.5F;
  };
  const float s = u * u * (3 - 2 * u), t = v * v * (3 - 2 * v);
  return (at(0, 0) * (1 - s) + at(1, 0) * s) * (1 - t) + (at(0, 1) * (1 - s) + at(1, 1) * s) * t;
}

// How much of a pixel `blur` wide, at `offset` from the middle of a stripe, the stripe covers.
float stripe(float offset, float width, float blur) {
  return std::max(0.0F, std::min(offset + blur / 2, width / 2) - std::max(offset - blur / 2, -width / 2)) / blur;
}

float from_nearest(float position, float period) { return position - period * std::floor(position / period + 0.5F); }

Color ground_color(float x, float y, float blur_x, float blur_y) {
  const float side = std::abs(y), blur = std::max(blur_x, blur_y);
  const float grain = blur < 0.25F ? noise(x * 4, y * 4) * (1 - 4 * blur) : 0;
  // Stains and tufts, which give the ground corners to follow.
  const float stain = blur < 1 ? std::clamp(9 * noise(x * 2.1F + 40, y * 3.3F) - 2, 0.0F, 1.0F) * (1 - blur) : 0;
  const float paved = stripe(y, 3 * kLaneM + 2, blur_y);
  Color color = Color{84, 86, 92} * (1 + 0.1F * grain - 0.25F * stain -
                                     0.07F * stripe(std::abs(from_nearest(y, kLaneM)) - 0.8F, 0.5F, blur_y + 0.4F));
  if (paved < 1) {
    const Color grass = mix({78, 122, 56}, {140, 152, 72}, 0.5F + noise(x / 12, y / 5) / (1 + blur / 4));
    color = mix(grass * (1 + 0.25F * grain - 0.4F * stain), color, paved);
  }
  const float dash = blur_x < 6 ? stripe(from_nearest(x - 2, 12), 4, blur_x) : 1.0F / 3;
  color = mix(color, {236, 236, 230}, dash * stripe(side - kLaneM / 2, 0.15F, blur_y));
  color = mix(color, y > 0 ? Color{232, 196, 70} : Color{236, 236, 230}, stripe(side - 1.5F * kLaneM, 0.18F, blur_y));
  constexpr float kMarkRadiusM = 0.2F;
  const float across = side - static_cast<float>(kMarkOffsetM);
  if (std::abs(across) > kMarkRadiusM + blur_y) return color;
  const float along = from_nearest(x, kMarkSpacingM), distance = std::sqrt(along * along + across * across) + 1e-6F;
  const float radial_blur = (std::abs(along) * blur_x + std::abs(across) * blur_y) / distance + 1e-6F;
  return mix(color, {214, 48, 40},
             stripe(distance, 2 * kMarkRadiusM, radial_blur) / std::max(1.0F, blur / (2 * kMarkRadiusM)));
}

Color sky_color(const Vec3& ray, double pixel_rad) {
  const auto x = static_cast<float>(ray[0]), y = static_cast<float>(ray[1]), up = static_cast<float>(ray[2]);
  Color color = mix(kHaze, {70, 128, 208}, 1.5 * std::sqrt(std::max(up, 0.0F)));
  const float u = x / (up + 0.15F), v = y / (up + 0.15F);
  const float cloud = noise(u * 1.3F, v * 1.3F) + 0.5F * noise(u * 3.1F, v * 3.1F) + 0.25F * noise(u * 8, v * 8);
  color = mix(color, {246, 247, 250}, std::min(0.9F, (cloud - 0.08F) * 2.5F) * std::min(1.0F, up * 9));
  if (up > 0.12F) return color;
  const auto ridge = [&](float scale) {
    return 1 + noise(x * scale + 9, y * scale) + 0.3F * noise(x * scale * 4, y * scale * 4);
  };
  color = mix(color, {140, 160, 186}, 0.5 + (0.055 * ridge(7) - up) / pixel_rad);
  color = mix(color, {106, 136, 134}, 0.5 + (0.022 * ridge(13) - up) / pixel_rad);
  return mix(color, {82, 114, 88}, 0.5 + (0.006 * ridge(110) - up) / pixel_rad);
}

// Traffic keeps pace with the vehicle.
struct Car {
  Vec2 center_m;
  Color paint;
};
constexpr std::array<Car, 4> kCars = {{{{17, -3.6}, {40, 84, 168}},
                                       {{30, 3.6}, {226, 226, 222}},
                                       {{48, 0}, {196, 140, 44}},
                                       {{-16, 3.6}, {52, 120, 96}}}};

struct Hit {
  double distance;
  int axis;
};

std::optional<Hit> hit_box(const Vec3& from, const Vec3& ray, const Vec3& low, const Vec3& high) {
  Hit entry = {0, -1};
  double exit = INFINITY;
  for (const int axis : {2, 1, 0}) {
    const double a = (low[axis] - from[axis]) / ray[axis], b = (high[axis] - from[axis]) / ray[axis];
    if (std::min(a, b) > entry.distance) entry = {std::min(a, b), axis};
    exit = std::min(exit, std::max(a, b));
    if (exit < entry.distance) return std::nullopt;
  }
  return entry.axis < 0 ? std::nullopt : std::optional(entry);
}

std::optional<Color> car_color(const Vec3& origin, const Vec3& ray) {
  // Wheels on the left and right, body and cabin: the two corners of each.
  constexpr std::array<std::array<Vec3, 2>, 4> kParts = {{{{{-1.7, 0.6, 0}, {1.7, 0.86, 0.3}}},
                                                          {{{-1.7, -0.86, 0}, {1.7, -0.6, 0.3}}},
                                                          {{{-2.1, -0.9, 0.28}, {2.1, 0.9, 0.95}}},
                                                          {{{-1.6, -0.76, 0.95}, {0.9, 0.76, 1.48}}}}};
  std::optional<Color> color;
  double nearest = INFINITY;
  for (const Car& car : kCars) {
    const Vec3 from = {origin[0] - car.center_m[0], origin[1] - car.center_m[1], origin[2]};
    if (std::abs(from[0] * ray[1] - from[1] * ray[0]) > 2.3) continue;
    for (size_t part = 0; part < kParts.size(); ++part) {
      const std::optional<Hit> hit = hit_box(from, ray, kParts[part][0], kParts[part][1]);
      if (!hit || hit->distance > nearest) continue;
      nearest = hit->distance;
      const double along = from[0] + ray[0] * nearest, side = std::abs(from[1] + ray[1] * nearest);
      const double height = from[2] + ray[2] * nearest;
      const bool end = hit->axis == 0, glass = end ? side < 0.68 : std::abs(std::abs(along + 0.35) - 0.6) < 0.54;
      color = car.paint * (hit->axis == 2 ? 1.1F : end ? 0.9F : 0.7F);
      if (height < 0.42) color = Color{30, 30, 34};
      if (glass && height > 1.02 && height < 1.41) color = mix({34, 44, 58}, {96, 120, 146}, (height - 1) * 2);
      if (end && side > 0.55 && height > 0.72 && height < 0.87)
        color = along < 0 ? Color{170, 24, 60} : Color{250, 248, 226};
      if (end && side < 0.25 && height > 0.5 && height < 0.63) color = Color{235, 235, 225};
    }
  }
  return color;
}

float light_at(double x, double y) {
  double light = 1;
  for (const Car& car : kCars) {
    const double outside = std::max(std::abs(x - car.center_m[0]) - 2.1, std::abs(y - car.center_m[1]) - 0.85);
    light = std::min(light, std::clamp(0.45 + 1.8 * outside, 0.4, 1.0));
  }
  return static_cast<float>(light);
}

// Rays in the vehicle frame. Inverting a lens is slow, so it is done every few pixels and interpolated.
class PixelRays {
 public:
  explicit PixelRays(const CameraModel& camera) : columns_(camera.size.width / kStep + 2) {
    // The picture goes on a little past max_angle_deg, as a real one does.
    Lens wider = *camera.lens;
    wider.max_angle_deg = std::min(180.0, wider.max_angle_deg + 3);
    const LensProjector lens(wider);
    const Mat3 vehicle_from_optical = transposed(camera.pose.optical_from_vehicle());
    for (int row = 0; row < camera.size.height / kStep + 2; ++row) {
      for (int column = 0; column < columns_; ++column) {
        const std::optional<Vec3> ray = lens.unproject({1.0 * column * kStep, 1.0 * row * kStep});
        rays_.push_back(ray ? transformed(vehicle_from_optical, *ray) : Vec3{NAN, NAN, NAN});
      }
    }
  }

  // Not finite where the lens shows nothing.
  Vec3 at(int x, int y) const {
    const Vec3* corner = &rays_[static_cast<size_t>(y / kStep) * columns_ + x / kStep];
    const double u = (x % kStep) / double{kStep}, v = (y % kStep) / double{kStep};
    Vec3 ray;
    for (int i = 0; i < 3; ++i) {
      ray[i] = (corner[0][i] * (1 - u) + corner[1][i] * u) * (1 - v) +
               (corner[columns_][i] * (1 - u) + corner[columns_ + 1][i] * u) * v;
    }
    return ray;
  }

 private:
  static constexpr int kStep = 4;
  int columns_;
  std::vector<Vec3> rays_;
};

}  // namespace

SceneRenderer::SceneRenderer(Size frame_size, std::span<const SceneCamera> cameras)
    : size_(frame_size), still_(frame_size.area() * 3) {
  for (const SceneCamera& camera : cameras) add_camera(camera.model, camera.region);
}

void SceneRenderer::add_camera(CameraModel camera, const Rect& region) {
  const auto [width, height] = camera.size;
  if (!camera.lens) {
    const double focal_px = width * std::numbers::sqrt3 / 2;
    camera.lens = Lens{.focal_px = {focal_px, focal_px}, .center_px = {(width - 1) / 2.0, (height - 1) / 2.0}};
  }
  Vec3 origin = camera.pose.position_m;
  if (origin[2] <= 0) origin[2] = 1.22;
  const PixelRays rays(camera);
  const Projection crops(camera, View{}, camera.size, true);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      // A little more than the camera sees, so that reading its very edge mixes in no black.
      if (crops.margin_px({1.0 * x, 1.0 * y}) < -2) continue;
      const auto index = static_cast<uint32_t>((region.y + y) * size_.width + region.x + x);
      const Vec3 ray = rays.at(x, y), right = rays.at(x + 1, y), below = rays.at(x, y + 1);
      if (std::isnan(ray[0] + right[0] + below[0])) continue;
      if (const std::optional<Color> car = car_color(origin, ray)) {
        store(*car, &still_[size_t{index} * 3]);
      } else if (std::max({ray[2], right[2], below[2]}) > -1e-5) {
        store(sky_color(ray, 1 / camera.lens->focal_px[1]), &still_[size_t{index} * 3]);
      } else {
        const auto on_ground = [&](const Vec3& r, int axis) {
          return static_cast<float>(origin[axis] - origin[2] * r[axis] / r[2]);
        };
        const auto blur = [&](int axis) {
          const float here = on_ground(ray, axis);
          return std::abs(on_ground(right, axis) - here) + std::abs(on_ground(below, axis) - here) + 1e-4F;
        };
        const double distance_m = -origin[2] / ray[2];
        ground_.push_back({index, on_ground(ray, 0), on_ground(ray, 1), blur(0), blur(1),
                           light_at(on_ground(ray, 0), on_ground(ray, 1)),
                           static_cast<float>(0.5 * distance_m / (distance_m + 200))});
      }
    }
  }
}

Frame SceneRenderer::frame(double time_s) const {
  std::vector<uint8_t> picture = still_;
  const auto driven_m = static_cast<float>(std::fmod(time_s * kSpeedMps, kPeriodM));
  for (const GroundPixel& pixel : ground_) {
    const Color color = ground_color(pixel.x_m + driven_m, pixel.y_m, pixel.blur_x_m, pixel.blur_y_m);
    store(mix(color * pixel.light, kHaze, pixel.haze), &picture[size_t{pixel.index} * 3]);
  }
  return Frame::owning(std::move(picture), FrameLayout::packed(size_, PixelFormat::kRgb));
}

}  // namespace camwarp
