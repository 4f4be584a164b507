#include <cstring>

#include "transforms/geometry/map_pass.h"

namespace camwarp {
namespace {

// Samples of one row through a homography: sample i is at (start + i * step), in steps of the rounding, over w.
struct RowSegment {
  Vec3 start;
  Vec3 step;
  int first;
  int end;
};

[[gnu::always_inline]] inline void round_segment(const RowSegment segment, const Rounding rounding,
                                                 int32_t* __restrict x32, int32_t* __restrict y32) {
  for (int i = segment.first; i < segment.end; ++i) {
    const double scale = 1 / (segment.start[2] + segment.step[2] * i);
    x32[i] = rounding.position32((segment.start[0] + segment.step[0] * i) * scale);
    y32[i] = rounding.position32((segment.start[1] + segment.step[1] * i) * scale);
  }
}

#if defined(__x86_64__)
// The same operations, four at a time.
[[gnu::target("avx2")]] void round_segment_avx2(const RowSegment& segment, const Rounding& rounding, int32_t* x32,
                                                int32_t* y32) {
  round_segment(segment, rounding, x32, y32);
}
#endif

void round_segment_fastest(const RowSegment& segment, const Rounding& rounding, int32_t* x32, int32_t* y32) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return round_segment_avx2(segment, rounding, x32, y32);
#endif
  round_segment(segment, rounding, x32, y32);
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

 private:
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
    return pixel && std::ranges::all_of(pass_.planes, [&](const auto& p) { return p.positions[0].is_plain(*pixel); });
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
      const Mat3& m = steps_from_output_[p];
      const RowSegment segment = {transformed(m, directions_.at(0, j)), transformed(m, {pass_.grid.step_px, 0, 0}),
                                  first, end};
      GridMap& map = *pass_.planes[p].map;
      round_segment_fastest(segment, pass_.planes[p].positions[0].rounding(), &map.x32[row_start(j)],
                            &map.y32[row_start(j)]);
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

}  // namespace camwarp
