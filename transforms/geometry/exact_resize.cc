#include "transforms/geometry/exact_resize.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "transforms/geometry/trig.h"

namespace camwarp {
namespace {

ResizeFilter filter_of(Interpolation interpolation) {
  if (interpolation == Interpolation::kOpenCvLinear) return ResizeFilter::kOpenCvLinear;
  return interpolation == Interpolation::kPillowBicubic ? ResizeFilter::kPillowBicubic : ResizeFilter::kPillowBilinear;
}

// Anticlockwise about the centre. Nothing for a whole number of turns.
std::optional<Rotation> rotation_of(double angle_deg, Size size) {
  const double rest_deg = std::fmod(angle_deg, 360.0);
  if (rest_deg == 0) return std::nullopt;
  const double sine = trig::sin(rad_from_deg(rest_deg)), cosine = trig::cos(rad_from_deg(rest_deg));
  const double cx = size.width / 2.0, cy = size.height / 2.0;
  const auto fixed = [](double x, double y) {
    constexpr double kOne = 1 << Rotation::kShift;
    return std::array{static_cast<int32_t>(std::floor(x * kOne + 0.5)),
                      static_cast<int32_t>(std::floor(y * kOne + 0.5))};
  };
  // Pixel (0, 0) has its centre at (0.5, 0.5).
  return Rotation{fixed(cx + cosine * (0.5 - cx) - sine * (0.5 - cy), cy + sine * (0.5 - cx) + cosine * (0.5 - cy)),
                  fixed(cosine, sine), fixed(-sine, cosine)};
}

// The scaled pixels whose centres lie inside the camera's crop.
Rect shown_part(const CameraModel& camera, Size scaled) {
  if (!camera.crop) return {0, 0, scaled};
  const auto edge = [](int pixel, int from, int to) {
    return static_cast<int>(std::clamp<double>(std::ceil(1.0 * pixel * to / from - 0.5), 0, to));
  };
  const auto [x, y, size] = *camera.crop;
  const int left = edge(x, camera.size.width, scaled.width), top = edge(y, camera.size.height, scaled.height);
  return {left,
          top,
          {edge(x + size.width, camera.size.width, scaled.width) - left,
           edge(y + size.height, camera.size.height, scaled.height) - top}};
}

// Pillow adds the step again and again, which a product would not match.
std::vector<int32_t> nearest_positions32(int from, int to) {
  std::vector<int32_t> positions(to);
  const double step = static_cast<double>(from) / to;
  double position = step / 2;
  for (int32_t& position32 : positions) {
    position32 = 32 * std::min(static_cast<int>(position), from - 1);
    position += step;
  }
  return positions;
}

}  // namespace

Resize make_exact_resize(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling,
                         Size output_size) {
  check_sampling(cameras, view, sampling);
  if (cameras.size() != 1) refuse("a resize view belongs to one camera, not {}", cameras.size());
  const Rect placed = place_image(view, cameras[0].size, output_size);
  return {.filter = filter_of(sampling.interpolation),
          .scaled_size = placed.size,
          .shown = shown_part(cameras[0], placed.size),
          .offset_x = placed.x,
          .offset_y = placed.y,
          .flip = view.flip,
          .rotation = rotation_of(view.rotate_deg, output_size)};
}

void fill_nearest_reads(const Resize& resize, Size camera_size, GridMap& map) {
  const std::vector<int32_t> columns = nearest_positions32(camera_size.width, resize.scaled_size.width);
  const std::vector<int32_t> rows = nearest_positions32(camera_size.height, resize.scaled_size.height);
  size_t index = 0;
  for (int y = 0; y < map.size.height; ++y) {
    for (int x = 0; x < map.size.width; ++x, ++index) {
      const auto pixel = resize.scaled_pixel(map.size, x, y);
      map.camera[index] = pixel ? 0 : kNoCamera;
      map.x32[index] = pixel ? columns[(*pixel)[0]] : 0;
      map.y32[index] = pixel ? rows[(*pixel)[1]] : 0;
    }
  }
}

}  // namespace camwarp
