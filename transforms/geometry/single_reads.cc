#include <cstring>

#include "transforms/geometry/map_pass.h"

namespace camwarp {
namespace {

[[gnu::always_inline]] inline void round_segment(const PerspectiveRow row, int first, int end, int32_t* __restrict x32,
                                                 int32_t* __restrict y32) {
  for (int i = first; i < end; ++i) {
    const PerspectiveRow::Position position = row.position32(i);
    x32[i] = position.x32;
    y32[i] = position.y32;
  }
}

#if defined(__x86_64__)
// The same operations, four at a time.
[[gnu::target("avx2")]] void round_segment_avx2(const PerspectiveRow& row, int first, int end, int32_t* x32,
                                                int32_t* y32) {
  round_segment(row, first, end, x32, y32);
}
#endif

void round_segment_fastest(const PerspectiveRow& row, int first, int end, int32_t* x32, int32_t* y32) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return round_segment_avx2(row, first, end, x32, y32);
#endif
  round_segment(row, first, end, x32, y32);
}

class SingleReads {
 public:
  explicit SingleReads(const MapPass& pass) : pass_(pass), directions_(pass.view, pass.output_size, pass.grid) {
    const std::optional<Mat3>& homography = pass.projections[0].homography();
    is_flat_ = pass.projections.size() == 1 && homography;
    for (size_t p = 0; is_flat_ && p < pass.planes.size(); ++p) {
      steps_from_output_[p] = product(pass.planes[p].positions[0].steps_from_pixel(), *homography);
    }
  }

  void fill_row(int j) const {
    if (is_flat_) return fill_flat(0, pass_.grid.size.width, j);
    fill_one_by_one(0, pass_.grid.size.width, j);
  }

  // As in fill_flat(), if the corners are plain, everything is.
  std::optional<PerspectiveGrid> perspective_grid(size_t plane) const {
    const auto [width, height] = pass_.grid.size;
    for (const int j : {0, height - 1}) {
      if (!is_flat_ || !is_plain(0, j) || !is_plain(width - 1, j)) return std::nullopt;
    }
    const PerspectiveRow first = row_of(plane, 0);
    PerspectiveGrid grid = {{}, first.step, first.rounding};
    grid.row_starts.reserve(height);
    for (int j = 0; j < height; ++j) grid.row_starts.push_back(row_of(plane, j).start);
    return grid;
  }

 private:
  PerspectiveRow row_of(size_t plane, int j) const {
    const Vec3 start = transformed(steps_from_output_[plane], directions_.at(0, j));
    const Vec3 step = transformed(steps_from_output_[plane], {pass_.grid.step_px, 0, 0});
    return {{start[0], start[1], start[2]}, {step[0], step[1], step[2]}, pass_.planes[plane].positions[0].rounding()};
  }

  size_t row_start(int j) const { return static_cast<size_t>(j) * pass_.grid.size.width; }

  void fill_one_by_one(int first, int end, int j) const {
    for (int i = first; i < end; ++i) {
      const size_t index = row_start(j) + i;
      const std::optional<Sight> sight = best_sight(pass_.projections, directions_.at(i, j));
      const PlanePositions& luma = pass_.planes[0].positions[0];
      if (!sight || (pass_.drops_misses && luma.misses(luma.at(sight->pixel)))) {
        pass_.store_unseen(index);
        continue;
      }
      for (const MapPass::Plane& plane : pass_.planes) {
        pass_.store(plane, index, sight->camera, plane.positions[sight->camera].at(sight->pixel));
      }
    }
  }

  bool is_plain(int i, int j) const {
    const std::optional<Vec2> pixel = pass_.projections[0].seen_pixel(directions_.at(i, j));
    const PlanePositions& luma = pass_.planes[0].positions[0];
    if (!pixel || (pass_.drops_misses && luma.misses(luma.at(*pixel)))) return false;
    return std::ranges::all_of(pass_.planes, [&](const auto& p) { return p.positions[0].is_plain(*pixel); });
  }

  // A homography takes a stretch of samples to a straight line, and every area that needs no special care is convex. So
  // if both ends of a stretch are plain, all of it is.
  void fill_flat(int first, int end, int j) const {
    constexpr int kShortestSplit = 32;
    if (is_plain(first, j) && is_plain(end - 1, j)) return fill_plain(first, end, j);
    if (end - first < kShortestSplit) return fill_one_by_one(first, end, j);
    fill_flat(first, (first + end) / 2, j);
    fill_flat((first + end) / 2, end, j);
  }

  void fill_plain(int first, int end, int j) const {
    for (size_t p = 0; p < pass_.planes.size(); ++p) {
      GridMap& map = *pass_.planes[p].map;
      round_segment_fastest(row_of(p, j), first, end, &map.x32[row_start(j)], &map.y32[row_start(j)]);
      std::memset(&map.camera[row_start(j) + first], 0, end - first);
    }
  }

  const MapPass& pass_;
  GridDirections directions_;
  bool is_flat_ = false;
  std::array<Mat3, 2> steps_from_output_{};
};

}  // namespace

void fill_single_reads(const MapPass& pass) {
  const SingleReads reads(pass);
  for (int j = 0; j < pass.grid.size.height; ++j) reads.fill_row(j);
}

std::optional<PerspectiveGrid> perspective_reads(const MapPass& pass, size_t plane) {
  return SingleReads(pass).perspective_grid(plane);
}

}  // namespace camwarp
