#include "transforms/geometry/stitch_maps.h"

#include "common/error.h"
#include "transforms/geometry/projection.h"

namespace camwarp {
namespace {

bool is_circular(const CameraModel& camera) {
  return camera.crop_circle || (camera.lens && camera.lens->model == LensModel::kPtguiCircular);
}

void add_valid(std::span<const Projection> projections, const GridDirections& directions, StitchMaps& maps) {
  size_t index = 0;
  for (int y = 0; y < maps.size.height; ++y) {
    for (int x = 0; x < maps.size.width; ++x, ++index) {
      const Vec3 direction = directions.at(x, y);
      double best_score = -2;
      for (int c = 0; c < maps.cameras; ++c) {
        const std::optional<Vec2> pixel = projections[c].seen_pixel(direction);
        if (!pixel) continue;
        const size_t own = c * maps.size.area() + index;
        const double score = projections[c].score(direction);
        maps.valid[index] |= 1U << c;
        maps.score[own] = static_cast<float>(score);
        for (int axis = 0; axis < 2; ++axis) maps.coordinates[2 * own + axis] = static_cast<float>((*pixel)[axis]);
        if (score <= best_score) continue;
        best_score = score;
        maps.camera_index[index] = static_cast<uint8_t>(c);
      }
    }
  }
}

void add_padding(std::span<const CameraModel> cameras, std::span<const Projection> projections,
                 const GridDirections& directions, int padding_px, StitchMaps& maps) {
  const std::vector<uint32_t> grown = dilated(maps.valid, maps.size, padding_px);
  size_t index = 0;
  for (int y = 0; y < maps.size.height; ++y) {
    for (int x = 0; x < maps.size.width; ++x, ++index) {
      const Vec3 direction = directions.at(x, y);
      for (int c = 0; c < maps.cameras; ++c) {
        const uint32_t bit = 1U << c;
        if ((maps.valid[index] & bit) != 0 || !projections[c].covers(direction)) continue;
        const std::optional<Vec2> pixel = projections[c].pixel(direction);
        const bool pads = is_circular(cameras[c]) ? (grown[index] & bit) != 0
                                                  : pixel && projections[c].margin_px(*pixel) >= -padding_px;
        if (pads) maps.padding[index] |= bit;
        if (!pads || !pixel) continue;
        const Vec2 inside = projections[c].mirrored(*pixel);
        const size_t own = c * maps.size.area() + index;
        for (int axis = 0; axis < 2; ++axis) maps.coordinates[2 * own + axis] = static_cast<float>(inside[axis]);
      }
    }
  }
}

}  // namespace

std::vector<uint32_t> dilated(std::vector<uint32_t> mask, Size size, int radius) {
  const ptrdiff_t width = size.width;
  // Each round may reach one pixel farther than all before it together.
  for (int reach = 0, step = 1; reach < radius; reach += step) {
    step = std::min(reach + 1, radius - reach);
    const std::vector<uint32_t> before = mask;
    for (int y = 0; y < size.height; ++y) {
      for (const int row : {std::max(y - step, 0), y, std::min(y + step, size.height - 1)}) {
        const uint32_t* from = &before[row * width];
        for (int x = 0; x < size.width; ++x) {
          mask[y * width + x] |= from[std::max(x - step, 0)] | from[x] | from[std::min(x + step, size.width - 1)];
        }
      }
    }
  }
  return mask;
}

StitchMaps make_stitch_maps(std::span<const CameraModel> cameras, const View& view, Size size, int padding_px,
                            size_t max_bytes) {
  const std::vector<Projection> projections = make_projections(cameras, view, size, true);
  const size_t area = size.area(), bytes = area * (cameras.size() * 3 * sizeof(float) + 4 * sizeof(uint32_t) + 1);
  if (bytes > max_bytes) {
    refuse("these maps need {} MiB and may have {}; raise settings.memory_budget_mb", (bytes >> 20) + 1,
           max_bytes >> 20);
  }
  StitchMaps maps = {size,
                     static_cast<int>(cameras.size()),
                     std::vector<float>(cameras.size() * area * 2, -1),
                     std::vector<float>(cameras.size() * area, -1),
                     std::vector<uint32_t>(area),
                     std::vector<uint8_t>(area, kNoCamera),
                     std::vector<uint32_t>(area)};
  const GridDirections directions(view, size, {size});
  add_valid(projections, directions, maps);
  if (padding_px > 0) add_padding(cameras, projections, directions, padding_px, maps);
  return maps;
}

}  // namespace camwarp
