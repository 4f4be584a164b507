#include "transforms/opencl/table.h"

#include "transforms/sampling.h"

namespace camwarp::opencl {
namespace {

constexpr int kLanes = 8;
constexpr int kEntryShift = 10;
static_assert(kMaxTapsPerSample < 1 << kEntryShift && sizeof(Tap) == 12 && kMaxSidePx <= 1 << 14 && kMaxCameras <= 32);

int groups_in_row(Size size) { return (size.width + kLanes - 1) / kLanes; }

GroupHead head_of(GroupKind kind, uint32_t base = 0, uint8_t camera = 0) {
  return {base, static_cast<uint32_t>(kind) << 5 | camera};
}

// Adds one grid's groups to a table.
class GridTabulator {
 public:
  GridTabulator(const GridMap& grid, Border border, std::span<const FrameLayout> layouts, bool chroma, Table& table)
      : grid_(grid), border_(border), chroma_(chroma), table_(table) {
    for (const FrameLayout& layout : layouts)
      channels_.push_back({{{layout, chroma ? 1 : 0}, {layout, chroma ? 2 : 0}}});
  }

  void add_groups() {
    for (int y = 0; y < grid_.size.height; ++y) {
      for (int x = 0; x < grid_.size.width; x += kLanes) {
        const size_t first = static_cast<size_t>(y) * grid_.size.width + x;
        const int count = std::min(kLanes, grid_.size.width - x);
        table_.entries.emplace_back();
        if (!add_direct(first, count)) add_listed(first, count);
        table_.heads.back().place |= static_cast<uint32_t>(y) << 18 | x / kLanes << 7;
      }
    }
  }

 private:
  bool add_direct(size_t first, int count) {
    const uint8_t camera = grid_.camera[first];
    if (std::count(&grid_.camera[first], &grid_.camera[first] + count, camera) != count) return false;
    if (camera == kNoCamera) {
      table_.heads.push_back(head_of(GroupKind::kUnseen));
      return true;
    }
    const auto& [channel, twin] = channels_[camera];
    if (channel.stride != twin.stride) return false;
    if (!grid_.first_tap.empty() && grid_.first_tap[first] != grid_.first_tap[first + count]) return false;

    std::array<uint32_t, kLanes> offsets{};
    std::array<uint32_t, kLanes>& entries = table_.entries.back();
    uint32_t any_q = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      const size_t index = first + std::min(lane, count - 1);
      const auto x32 = position_inside(grid_.x32[index], channel.size.width, border_);
      const auto y32 = position_inside(grid_.y32[index], channel.size.height, border_);
      if (!x32 || !y32) return false;
      offsets[lane] = channel.offset_of(*x32 >> 5, *y32 >> 5) - channel.offset;
      entries[lane] = (*y32 & 31) << 5 | (*x32 & 31);
      any_q |= *y32 & 31;
      touch(camera, *y32);
    }
    const auto [lowest, highest] = std::ranges::minmax(offsets);
    const uint32_t last_tap = highest + (any_q != 0 ? channel.stride : 0) + channel.step;
    if (channel.offset + last_tap >= channel.plane_end || twin.offset + last_tap >= twin.plane_end) return false;
    if (highest - lowest >= 1U << (32 - kEntryShift)) return false;
    for (int lane = 0; lane < kLanes; ++lane) entries[lane] |= (offsets[lane] - lowest) << kEntryShift;
    table_.heads.push_back(head_of(any_q != 0 ? GroupKind::kTwoRows : GroupKind::kOneRow, lowest, camera));
    return true;
  }

  void add_listed(size_t first, int count) {
    std::vector<Tap>& taps = table_.taps;
    const size_t base = taps.size();
    table_.heads.push_back(head_of(GroupKind::kListed, static_cast<uint32_t>(base)));
    table_.entries.back() = {};
    for (int lane = 0; lane < count; ++lane) {
      const size_t index = first + lane, start = taps.size();
      const uint8_t camera = grid_.camera[index];
      if (camera == kNoCamera) continue;
      if (!grid_.first_tap.empty()) {
        taps.insert(taps.end(), grid_.taps.data() + grid_.first_tap[index],
                    grid_.taps.data() + grid_.first_tap[index + 1]);
      }
      if (taps.size() == start) taps.push_back({grid_.x32[index], grid_.y32[index], kBlendWeightSum, camera});
      const std::span<Tap> own = std::span(taps).subspan(start);
      std::ranges::partition(own, [camera](const Tap& tap) { return tap.camera == camera; });
      for (const Tap& tap : own) touch(tap.camera, tap.y32);
      table_.entries.back()[lane] = static_cast<uint32_t>((start - base) << kEntryShift | own.size());
    }
  }

  void touch(uint8_t camera, int32_t y32) {
    TouchedRows& rows = table_.touched[camera][chroma_ ? 1 : 0];
    for (const int wanted : {y32 >> 5, (y32 + 31) >> 5}) {
      const int row = apply_border(wanted, channels_[camera][0].size.height, border_);
      if (row >= 0) rows = {std::min(rows.first, row), std::max(rows.last, row)};
    }
  }

  const GridMap& grid_;
  const Border border_;
  const bool chroma_;
  Table& table_;
  std::vector<std::array<ChannelLayout, 2>> channels_;  // By camera: U and V, or Y twice.
};

}  // namespace

Table::Table(const Map& map, std::span<const FrameLayout> layouts, const TensorFormat& format)
    : touched(layouts.size()) {
  const RgbFromYuv gains(format.color);
  const Size chroma = format.chroma_grid();
  const int luma_groups = groups_in_row(format.size) * format.size.height;
  setup = {.width = format.size.width,
           .height = format.size.height,

           .luma_groups = luma_groups,
           .groups = luma_groups + groups_in_row(chroma) * chroma.height,
           .layout = static_cast<int32_t>(format.layout),
           .element_bytes = format.dtype == DType::kUint8 ? 0 : static_cast<int32_t>(element_bytes(format.dtype)),
           .border = static_cast<int32_t>(map.border),
           .y_black = gains.y_black,
           .y_gain = gains.y_gain,
           .r_from_v = gains.r_from_v,
           .g_from_u = gains.g_from_u,
           .g_from_v = gains.g_from_v,
           .b_from_u = gains.b_from_u};
  std::ranges::copy(format.border_yuv(), setup.border_yuv.begin());
  std::ranges::copy(format.border_value, setup.border_value.begin());
  for (size_t index = 0; index < 3 * layouts.size(); ++index) {
    const ChannelLayout channel(layouts[index / 3], static_cast<int>(index % 3));
    setup.channels[index] = {channel.offset, channel.stride, channel.step, channel.size.width, channel.size.height};
  }

  heads.reserve(setup.groups + kPrefetchGroups);
  entries.reserve(setup.groups);
  GridTabulator(map.luma, map.border, layouts, false, *this).add_groups();
  if (format.channels() > 1) GridTabulator(map.chroma, map.border, layouts, true, *this).add_groups();
  heads.resize(heads.size() + kPrefetchGroups);
}

}  // namespace camwarp::opencl
