#include <algorithm>

#include "transforms/opencl/tables.h"
#include "transforms/sampling.h"

namespace camwarp::opencl {
namespace {

constexpr size_t kWordsInTap = 3;
static_assert(kMaxTapsPerSample < 1 << kTapCountBits && kMaxCameras <= 32);

// Adds one grid's groups to the tables that map.cl describes.
class GridTabulator {
 public:
  GridTabulator(const GridMap& grid, Border border, bool chroma, Tables& tables)
      : grid_(grid), border_(border), chroma_(chroma), tables_(tables) {}

  void add_groups() {
    for (int y = 0; y < grid_.size.height; ++y) {
      for (int x = 0; x < grid_.size.width; x += kLanes) {
        const size_t first = static_cast<size_t>(y) * grid_.size.width + x;
        const int count = std::min(kLanes, grid_.size.width - x);
        if (!add_direct(first, count)) add_listed(first, count);
      }
    }
  }

 private:
  using Entries = std::array<uint32_t, kLanes>;

  const Setup::Channel& channel_of(uint8_t camera) const { return tables_.setup.cameras[camera].channels[chroma_]; }

  void add(GroupKind kind, uint8_t camera = 0, uint32_t base = 0, const Entries& entries = {}) {
    tables_.words[0].insert(tables_.words[0].end(), {base, static_cast<uint32_t>(kind) << 8 | camera});
    tables_.words[1].insert(tables_.words[1].end(), entries.begin(), entries.end());
  }

  bool is_outside(size_t first, int count, const Setup::Channel& channel) const {
    const auto beyond = [](int32_t position32, int length) { return position32 <= -32 || position32 >= 32 * length; };
    for (size_t i = first; i < first + count; ++i) {
      if (!beyond(grid_.x32[i], channel.width) && !beyond(grid_.y32[i], channel.height)) return false;
    }
    return border_ == Border::kConstant;
  }

  // Adds the group if each of its samples is one read of the same camera.
  bool add_direct(size_t first, int count) {
    const uint8_t camera = grid_.camera[first];
    if (std::count(&grid_.camera[first], &grid_.camera[first] + count, camera) != count) return false;
    if (camera == kNoCamera) {
      add(GroupKind::kUnseen);
      return true;
    }
    if (!grid_.first_tap.empty() && grid_.first_tap[first] != grid_.first_tap[first + count]) return false;
    const Setup::Channel& channel = channel_of(camera);
    if (is_outside(first, count, channel)) {
      add(GroupKind::kOutside, camera);
      return true;
    }
    if (channel.width < 2 || (chroma_ && channel.stride != tables_.setup.cameras[camera].channels[2].stride)) {
      return false;
    }

    std::array<int32_t, kLanes> x32{}, y32{};
    bool two_rows = false;
    for (int lane = 0; lane < kLanes; ++lane) {
      const size_t index = first + std::min(lane, count - 1);
      const auto x = position_inside(grid_.x32[index], channel.width, border_);
      const auto y = position_inside(grid_.y32[index], channel.height, border_);
      if (!x || !y) return false;
      x32[lane] = *x;
      y32[lane] = *y;
      two_rows |= *y % 32 != 0;
    }
    Entries offsets{}, entries{};
    for (int lane = 0; lane < kLanes; ++lane) {
      const SamplePair across(x32[lane], channel.width), down(y32[lane], channel.height + (two_rows ? 0 : 1));
      offsets[lane] = down.first * channel.stride + across.first * channel.step;
      entries[lane] = down.fraction << kFractionBits | across.fraction;
    }
    const auto [lowest, highest] = std::ranges::minmax(offsets);
    if (highest - lowest >= 1U << (32 - 2 * kFractionBits)) return false;
    for (int lane = 0; lane < kLanes; ++lane) entries[lane] |= (offsets[lane] - lowest) << 2 * kFractionBits;
    touch(camera, std::ranges::min(y32));
    touch(camera, std::ranges::max(y32));
    add(two_rows ? GroupKind::kTwoRows : GroupKind::kOneRow, camera, lowest, entries);
    return true;
  }

  void add_listed(size_t first, int count) {
    std::vector<uint32_t>& words = tables_.words[2];
    const auto base = static_cast<uint32_t>(words.size() / kWordsInTap);
    Entries entries{};
    for (int lane = 0; lane < count; ++lane) {
      const Tap own = grid_.own_tap(first + lane);
      if (own.camera == kNoCamera) continue;
      std::span<const Tap> taps = grid_.taps_of(first + lane);
      if (taps.empty()) taps = {&own, 1};
      entries[lane] = static_cast<uint32_t>((words.size() / kWordsInTap - base) << kTapCountBits | taps.size());
      for (const bool of_main_camera : {true, false}) {
        for (const Tap& tap : taps) {
          if ((tap.camera == own.camera) != of_main_camera) continue;
          words.insert(words.end(), {static_cast<uint32_t>(tap.x32), static_cast<uint32_t>(tap.y32),
                                     static_cast<uint32_t>(tap.weight << 8 | tap.camera)});
          touch(tap.camera, tap.y32);
        }
      }
    }
    add(GroupKind::kListed, 0, base, entries);
  }

  void touch(uint8_t camera, int32_t y32) {
    for (const int wanted : {y32 >> 5, (y32 + 31) >> 5}) {
      const int row = apply_border(wanted, channel_of(camera).height, border_);
      if (row >= 0) tables_.touched[camera][chroma_].add(row);
    }
  }

  const GridMap& grid_;
  const Border border_;
  const bool chroma_;
  Tables& tables_;
};

}  // namespace

Tables make_tables(const Map& map, std::span<const FrameLayout> layouts, const TensorFormat& format) {
  Tables tables(Program::kMap, layouts, format, {0, format.size.height - 1});
  tables.setup.border = static_cast<int32_t>(map.border);
  const size_t groups = tables.setup.grids[0].groups + tables.setup.grids[1].groups;
  const size_t head_words = 2 * (groups + kPrefetchGroups);
  tables.words[0].reserve(head_words);
  tables.words[1].reserve(kLanes * groups);
  GridTabulator(map.luma, map.border, false, tables).add_groups();
  if (tables.setup.grids[1].groups != 0) GridTabulator(map.chroma, map.border, true, tables).add_groups();
  tables.words[0].resize(head_words);
  return tables;
}

}  // namespace camwarp::opencl
