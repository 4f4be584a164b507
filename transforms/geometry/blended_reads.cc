#include <tuple>

#include "transforms/geometry/map_pass.h"
#include "transforms/geometry/trig.h"

namespace camwarp {
namespace {

// What one camera gives to a sample.
struct Share {
  int camera = 0;
  Vec2 pixel = {0, 0};
  int weight = kBlendWeightSum;
  // How far the pixel moves from one sample of the output to the next, along a row and down a column.
  std::array<Vec2, 2> footprint{};
};

// The main camera first.
struct Shares {
  int count = 0;
  std::array<Share, 2> of;
};

// `count` taps in a line through a sample, `step` camera pixels apart.
struct TapLine {
  int count = 1;
  Vec2 step = {0, 0};
};

// Each tap has an equal part of the footprint, so neighbouring samples cover the source evenly. Two taps instead move
// apart from one point, so that the result leaves `bilinear` gradually.
TapLine tap_line(const Vec2& footprint, const Vec2& samples_per_pixel) {
  const double across = footprint[0] * samples_per_pixel[0], down = footprint[1] * samples_per_pixel[1];
  const double samples = std::sqrt(across * across + down * down);
  constexpr double kNoise = 1e-6;
  if (!(samples > 1 + kNoise) || !std::isfinite(samples)) return {};
  const int count = static_cast<int>(std::min<double>(std::ceil(samples - kNoise), kMaxTapsPerAxis));
  const double part = count == 2 ? (samples - 1) / samples : 1.0 / count;
  return {count, {footprint[0] * part, footprint[1] * part}};
}

class BlendedReads {
 public:
  explicit BlendedReads(const MapPass& pass)
      : pass_(pass),
        centers_(pass.view, pass.output_size, pass.grid),
        sides_(pass.view, pass.output_size, edges(pass.grid, 0)),
        ends_(pass.view, pass.output_size, edges(pass.grid, 1)) {}

  Shares shares_at(int i, int j) const {
    const Vec3 direction = centers_.at(i, j);
    const std::optional<Sight> best = best_sight(pass_.projections, direction);
    if (!best) return {};
    Shares shares = {1, {Share{best->camera, best->pixel}}};
    if (pass_.sampling.blend == Blend::kFeather) feather(direction, *best, shares);
    for (int s = 0; s < shares.count; ++s) {
      Share& share = shares.of[s];
      if (pass_.sampling.interpolation == Interpolation::kArea) {
        share.footprint = {span_of(share, sides_.at(i, j), sides_.at(i + 1, j)),
                           span_of(share, ends_.at(i, j), ends_.at(i, j + 1))};
      }
      if (s > 0) share.pixel = pass_.projections[share.camera].mirrored(share.pixel);
    }
    return shares;
  }

  // Returns how many taps it wrote.
  static int spread(const Shares& shares, const MapPass::Plane& plane, std::span<Tap, kMaxTapsPerSample> taps) {
    int written = 0;
    for (const Share& share : std::span(shares.of).first(shares.count)) {
      const PlanePositions& positions = plane.positions[share.camera];
      const TapLine across = tap_line(share.footprint[0], positions.samples_per_pixel());
      const TapLine down = tap_line(share.footprint[1], positions.samples_per_pixel());
      const int count = across.count * down.count;
      for (int n = 0; n < count; ++n) {
        const int weight = even_share(share.weight, n, count);
        if (weight == 0) continue;
        const int column = n % across.count, row = n / across.count;
        const double a = column - (across.count - 1) / 2.0, d = row - (down.count - 1) / 2.0;
        const auto [x32, y32] = positions.at({share.pixel[0] + a * across.step[0] + d * down.step[0],
                                              share.pixel[1] + a * across.step[1] + d * down.step[1]});
        taps[written++] = {x32, y32, static_cast<uint16_t>(weight), static_cast<uint8_t>(share.camera)};
      }
    }
    return written;
  }

 private:
  // The points half way between a grid's samples along one axis, and past its ends.
  static Grid edges(Grid grid, int axis) {
    grid.origin_px[axis] -= grid.step_px / 2;
    ++(axis == 0 ? grid.size.width : grid.size.height);
    return grid;
  }

  Vec2 span_of(const Share& share, const Vec3& before, const Vec3& after) const {
    const Projection& projection = pass_.projections[share.camera];
    const std::optional<Vec2> from = projection.pixel(before), to = projection.pixel(after);
    const double scale = from && to ? 1 : 2;
    const Vec2 first = from.value_or(share.pixel), last = to.value_or(share.pixel);
    return {(last[0] - first[0]) * scale, (last[1] - first[1]) * scale};
  }

  // 1 well inside a camera's view, falling to 0 at its edge (the padding's, if there is any) or angle limit.
  double presence(const Sight& sight, double theta) const {
    const Projection& projection = pass_.projections[sight.camera];
    const double to_edge =
        (projection.margin_px(sight.pixel) + pass_.sampling.padding_px) / pass_.cameras[sight.camera].lens->focal_px[0];
    const double to_limit = projection.lens().limit_rad() - theta;
    return std::clamp(std::min(to_edge, to_limit) / rad_from_deg(pass_.sampling.feather_deg / 2), 0.0, 1.0);
  }

  void feather(const Vec3& direction, const Sight& best, Shares& shares) const {
    std::optional<Sight> other;
    for (int c = 0; c < std::ssize(pass_.projections); ++c) {
      if (c == best.camera) continue;
      const Projection& projection = pass_.projections[c];
      const double score = projection.score(direction);
      if (other && !(score > other->score)) continue;
      const std::optional<Vec2> pixel = projection.pixel(direction);
      if (pixel && projection.margin_px(*pixel) > -pass_.sampling.padding_px) other = Sight{c, *pixel, score};
    }
    if (!other) return;

    const double best_theta = trig::acos(std::min(best.score, 1.0));
    const double other_theta = trig::acos(std::min(other->score, 1.0));
    const double ramp =
        std::clamp(0.5 + 0.5 * (best_theta - other_theta) / rad_from_deg(pass_.sampling.feather_deg), 0.0, 1.0);
    // What one camera gives up near its edge goes to the other, so a seam along an edge is as soft as one where the
    // scores meet.
    const double best_presence = presence(best, best_theta), other_presence = presence(*other, other_theta);
    const double best_part = best_presence * (1 - ramp * other_presence);
    const double other_part = other_presence * (1 - (1 - ramp) * best_presence);
    if (!(other_part > 0)) return;
    const auto weight = static_cast<int>(std::nearbyint(kBlendWeightSum * other_part / (best_part + other_part)));
    if (weight == 0) return;
    // The main camera always keeps a tap.
    shares.of[1] = {other->camera, other->pixel, std::min(weight, kBlendWeightSum - 1)};
    shares.of[0].weight -= shares.of[1].weight;
    shares.count = 2;
  }

  const MapPass& pass_;
  GridDirections centers_;
  GridDirections sides_;
  GridDirections ends_;
};

}  // namespace

bool fill_blended_reads(const MapPass& pass, size_t max_taps) {
  const BlendedReads reads(pass);
  std::array<Tap, kMaxTapsPerSample> taps;
  for (const MapPass::Plane& plane : pass.planes) plane.map->first_tap.resize(pass.grid.size.area() + 1);
  size_t index = 0, total = 0;
  for (int j = 0; j < pass.grid.size.height; ++j) {
    for (int i = 0; i < pass.grid.size.width; ++i, ++index) {
      const Shares shares = reads.shares_at(i, j);
      const Share& main = shares.of[0];
      bool seen = shares.count > 0;
      for (const MapPass::Plane& plane : pass.planes) {
        GridMap& map = *plane.map;
        const PlanePositions& positions = plane.positions[main.camera];
        map.first_tap[index] = static_cast<uint32_t>(map.taps.size());
        const auto own = std::span(taps).first(seen ? BlendedReads::spread(shares, plane, taps) : 0);
        if (pass.drops_misses && &plane == &pass.planes[0]) {
          seen = !std::ranges::all_of(own, [&](const Tap& tap) { return positions.misses({tap.x32, tap.y32}); });
        }
        if (!seen) {
          pass.store(plane, index, kNoCamera, {0, 0});
          continue;
        }
        pass.store(plane, index, main.camera, positions.at(main.pixel));
        if (own.size() == 1) continue;
        if ((total += own.size()) > max_taps) return false;
        map.taps.insert(map.taps.end(), own.begin(), own.end());
      }
    }
  }
  for (const MapPass::Plane& plane : pass.planes) {
    plane.map->first_tap.back() = static_cast<uint32_t>(plane.map->taps.size());
    if (plane.map->taps.empty()) plane.map->first_tap.clear();
  }
  return true;
}

std::optional<SeparableGrid> separable_reads(const MapPass& pass, const MapPass::Plane& plane) {
  const Projection& projection = pass.projections[0];
  const PlanePositions& positions = plane.positions[0];
  const BlendedReads reads(pass);
  const Grid& grid = pass.grid;
  const auto is_seen = [&](int i, int j) {
    const auto [x, y] = grid.pixel(i, j);
    return projection.seen_pixel({x, y, 1}).has_value();
  };
  // What is seen is a rectangle, so if it is not empty, it holds the sample nearest the centre of the camera's image.
  const Mat3& m = *projection.homography();
  const auto nearest = [&](int axis, int pixels, int samples) {
    const double pixel = ((pixels - 1) / 2.0 - m[3 * axis + 2]) / m[4 * axis];
    return static_cast<int>(std::clamp((pixel - grid.origin_px[axis]) / grid.step_px + 0.5, 0.0, samples - 1.0));
  };
  const Size image = pass.cameras[0].size;
  const int column = nearest(0, image.width, grid.size.width), row = nearest(1, image.height, grid.size.height);
  if (!is_seen(column, row)) return std::nullopt;

  const auto walk = [&](int axis, int samples, int& start, int& length, AxisTaps& out) {
    for (int k = 0; k < samples; ++k) {
      const Shares shares = axis == 0 ? reads.shares_at(k, row) : reads.shares_at(column, k);
      if (shares.count == 0) continue;
      const Share& share = shares.of[0];
      const TapLine line = tap_line(share.footprint[axis], positions.samples_per_pixel());
      if (length++ == 0) std::tie(start, out.taps) = std::pair(k, line.count);
      if (line.count != out.taps) return false;
      for (int tap = 0; tap < line.count; ++tap) {
        Vec2 pixel = share.pixel;
        pixel[axis] += (tap - (line.count - 1) / 2.0) * line.step[axis];
        out.positions32.push_back(positions.at(pixel)[axis]);
      }
    }
    return true;
  };
  SeparableGrid result = {grid.size};
  const bool is_even = walk(0, grid.size.width, result.seen.x, result.seen.size.width, result.columns) &&
                       walk(1, grid.size.height, result.seen.y, result.seen.size.height, result.rows);
  return is_even ? std::optional(std::move(result)) : std::nullopt;
}

std::array<size_t, 2> estimate_taps(const MapPass& pass) {
  const BlendedReads reads(pass);
  std::array<Tap, kMaxTapsPerSample> taps;
  const auto [width, height] = pass.grid.size;
  const Size probes = {std::min(width, 64), std::min(height, 64)};
  std::array<size_t, 2> counts = {0, 0};
  for (int row = 0; row < probes.height; ++row) {
    for (int column = 0; column < probes.width; ++column) {
      const Shares shares =
          reads.shares_at((2 * column + 1) * width / (2 * probes.width), (2 * row + 1) * height / (2 * probes.height));
      for (size_t p = 0; p < pass.planes.size(); ++p) {
        if (const int count = BlendedReads::spread(shares, pass.planes[p], taps); count > 1) counts[p] += count;
      }
    }
  }
  for (size_t& count : counts) count = count * pass.grid.size.area() / probes.area();
  return counts;
}

}  // namespace camwarp
