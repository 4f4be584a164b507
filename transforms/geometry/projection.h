#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "transforms/geometry/camera.h"
#include "transforms/geometry/view.h"

// From an output's pixels to its cameras', in two steps: a view turns a pixel into a direction, which is the same for
// all cameras, and each camera's Projection turns that into a pixel of its own.
namespace camwarp {

// Sample (i, j) lies at output pixel origin_px + step_px * (i, j).
struct Grid {
  Size size;
  Vec2 origin_px = {0, 0};
  double step_px = 1;

  Vec2 pixel(int i, int j) const { return {origin_px[0] + step_px * i, origin_px[1] + step_px * j}; }
};

// For flat views, the pixel itself as (x, y, 1).
Vec3 view_direction(const View& view, Size output_size, const Vec2& pixel);

// Takes a view_direction() to a ray in the camera's optical axes. Only for views that need a lens.
Mat3 optical_from_view(const CameraModel& camera, const View& view);

// view_direction() over a grid, with one sine and cosine for each row and column.
class GridDirections {
 public:
  GridDirections(const View& view, Size output_size, const Grid& grid);

  Vec3 at(int i, int j) const {
    if (columns_.empty()) return {grid_.pixel(i, j)[0], grid_.pixel(i, j)[1], 1};
    return {rows_[j][1] * columns_[i][0], rows_[j][0], rows_[j][1] * columns_[i][1]};
  }

 private:
  Grid grid_;
  std::vector<Vec2> columns_;  // Right and forward.
  std::vector<Vec2> rows_;     // Down, and the factor of the other two.
};

// An area between pixel edges, its rim included.
struct Box {
  Vec2 low = {-INFINITY, -INFINITY};
  Vec2 high = {INFINITY, INFINITY};

  static Box around(const Rect& rect) {
    return {{rect.x - 0.5, rect.y - 0.5}, {rect.x - 0.5 + rect.size.width, rect.y - 0.5 + rect.size.height}};
  }
  Box within(const Box& other) const {
    return {{std::max(low[0], other.low[0]), std::max(low[1], other.low[1])},
            {std::min(high[0], other.high[0]), std::min(high[1], other.high[1])}};
  }
  // How far inside the point is; negative outside.
  double margin(const Vec2& p) const {
    return std::min(std::min(p[0] - low[0], high[0] - p[0]), std::min(p[1] - low[1], high[1] - p[1]));
  }
};

class Projection {
 public:
  // With `image_only` the camera does not see outside its image; otherwise the border rule applies there.
  Projection(const CameraModel& camera, const View& view, Size output_size, bool image_only);

  // Wherever the lens puts a direction, whatever the crops. Nothing behind the camera or past the lens's limit.
  std::optional<Vec2> pixel(const Vec3& direction) const {
    if (!homography_) return lens_->project(ray(direction));
    const Vec3 point = transformed(*homography_, direction);
    const double scale = 1 / point[2];
    const Vec2 result = {point[0] * scale, point[1] * scale};
    if (!(point[2] > 0) || !std::isfinite(result[0]) || !std::isfinite(result[1])) return std::nullopt;
    return result;
  }

  // How far inside what the camera sees a pixel is, in its own pixels; negative outside.
  double margin_px(const Vec2& pixel) const {
    const double in_box = box_.margin(pixel);
    if (!circle_) return in_box;
    const double dx = pixel[0] - circle_->center_px[0], dy = pixel[1] - circle_->center_px[1];
    return std::min(in_box, circle_->radius_px - std::sqrt(dx * dx + dy * dy));
  }

  // False on a letterbox's bars and a turned picture's corners, which lie in the output and not in the camera.
  bool covers(const Vec3& direction) const {
    const Vec3 placed = placed_from_output_ ? transformed(*placed_from_output_, direction) : direction;
    return window_.margin({placed[0], placed[1]}) >= 0;
  }

  std::optional<Vec2> seen_pixel(const Vec3& direction) const {
    if (!covers(direction)) return std::nullopt;
    const std::optional<Vec2> result = pixel(direction);
    return result && margin_px(*result) >= 0 ? result : std::nullopt;
  }

  // The cosine of the angle from the camera's axis; 1 in a view that has no lens.
  double score(const Vec3& direction) const {
    if (!lens_) return 1;
    const auto [x, y, z] = ray(direction);
    return z / std::sqrt(x * x + y * y + z * z);
  }

  // A pixel a little outside what the camera sees, reflected back across that edge.
  Vec2 mirrored(Vec2 pixel) const;
  // The pixel itself if the camera's image and crops hold it, and otherwise a point on their edge.
  Vec2 clipped(Vec2 pixel) const;

  // Set where pixel() is this one matrix.
  const std::optional<Mat3>& homography() const { return homography_; }
  // Only for views that need a lens.
  const LensProjector& lens() const { return *lens_; }

 private:
  Vec3 ray(const Vec3& direction) const {
    const Vec3 turned = transformed(optical_from_view_, direction);
    return {turned[0] + ray_offset_[0], turned[1] + ray_offset_[1], turned[2] + ray_offset_[2]};
  }

  Mat3 optical_from_view_ = kIdentity;
  Vec3 ray_offset_ = {0, 0, 0};
  std::optional<LensProjector> lens_;
  std::optional<Mat3> homography_;
  std::optional<Mat3> placed_from_output_;
  Box window_;
  Box box_;
  Box image_;  // The camera's image, less what its crop removes.
  std::optional<Circle> circle_;
};

// One for each camera. Throws InputError for a view that these cameras cannot give.
std::vector<Projection> make_projections(std::span<const CameraModel> cameras, const View& view, Size output_size,
                                         bool image_only);

// A camera that sees a direction.
struct Sight {
  int camera = 0;
  Vec2 pixel = {0, 0};
  double score = 1;  // Not worked out where there is only one camera.
};

// The camera that sees the direction nearest its axis; the first of equals.
inline std::optional<Sight> best_sight(std::span<const Projection> projections, const Vec3& direction) {
  if (projections.size() == 1) {
    const std::optional<Vec2> pixel = projections[0].seen_pixel(direction);
    return pixel ? std::optional(Sight{.pixel = *pixel}) : std::nullopt;
  }
  // A score costs far less than a lens, so cameras are tried from the best down.
  std::array<double, kMaxCameras> scores;
  for (size_t c = 0; c < projections.size(); ++c) scores[c] = projections[c].score(direction);
  for (;;) {
    int best = -1;
    double best_score = -2;
    for (size_t c = 0; c < projections.size(); ++c) {
      if (scores[c] > best_score) best_score = scores[best = static_cast<int>(c)];
    }
    if (best < 0) return std::nullopt;
    if (const auto pixel = projections[best].seen_pixel(direction)) return Sight{best, *pixel, best_score};
    scores[best] = -2;
  }
}

// best_sight() of an output pixel, but one that misses an image by up to an output pixel is put on its edge: a box that
// touches the edge has its corners there, in any convention of pixel centres.
std::optional<Sight> clipped_sight(std::span<const Projection> projections, const View& view, Size output_size,
                                   const Vec2& pixel);

}  // namespace camwarp
