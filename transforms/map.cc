#include "transforms/map.h"

namespace camwarp {
namespace {

GridMap expanded(const SeparableGrid& grid) {
  const size_t area = grid.size.area();
  GridMap map{grid.size, std::vector(area, kNoCamera), std::vector<int32_t>(area), std::vector<int32_t>(area)};
  const int across = grid.columns.taps, down = grid.rows.taps, count = across * down;
  if (count > 1) {
    map.first_tap.reserve(area + 1);
    map.taps.reserve(grid.seen.size.area() * count);
  }
  for (int j = 0; j < grid.seen.size.height; ++j) {
    for (int i = 0; i < grid.seen.size.width; ++i) {
      const size_t index = static_cast<size_t>(grid.seen.y + j) * grid.size.width + grid.seen.x + i;
      map.camera[index] = 0;
      map.x32[index] = grid.columns.position32(i, across / 2);
      map.y32[index] = grid.rows.position32(j, down / 2);
      if (count == 1) continue;
      map.first_tap.resize(index + 1, static_cast<uint32_t>(map.taps.size()));
      for (int n = 0; n < count; ++n) {
        map.taps.push_back({grid.columns.position32(i, n % across), grid.rows.position32(j, n / across),
                            static_cast<uint16_t>(even_share(kBlendWeightSum, n, count)), 0});
      }
    }
  }
  if (count > 1) map.first_tap.resize(area + 1, static_cast<uint32_t>(map.taps.size()));
  return map;
}

}  // namespace

Map expanded(const SeparableMap& map) {
  return {Border::kReplicate, expanded(map.luma), expanded(map.chroma), {map.format}};
}

}  // namespace camwarp
