#include "transforms/cpu/planner.h"

#include <cstring>
#include <utility>

namespace camwarp::cpu {
namespace {

// Eight reads on their way to being a group. A lane with kNoCamera may get any value.
struct Lanes {
  Lanes() { camera.fill(kNoCamera); }

  std::array<int32_t, kGroupSamples> x32{}, y32{};
  std::array<uint8_t, kGroupSamples> camera;
};

// A plane that groups read: Y, U or V alone, or interleaved chroma under its first channel.
struct Source {
  PlaneLimits limits;
  Size size;
  uint8_t camera, channel;
};

// Groups of one kind go into one run.
constexpr uint32_t kKindsPerSource = 2 * (kGathered + 1);

class Planner {
 public:
  Planner(const Kernels& kernels, const GridMap& grid, Border border, std::span<const PlaneChannels> cameras,
          bool chroma)
      : kernels_(kernels), grid_(grid), border_(border) {
    for (size_t camera = 0; camera < cameras.size(); ++camera) {
      first_source_.push_back(static_cast<uint32_t>(sources_.size()));
      const auto& [y, u, v] = cameras[camera];
      if (!chroma) add_source(y, camera, 0);
      if (chroma && (u.step == 1 || u.offset < v.offset)) add_source(u, camera, 1);
      if (chroma && (v.step == 1 || v.offset < u.offset)) add_source(v, camera, 2);
    }
    first_source_.push_back(static_cast<uint32_t>(sources_.size()));
    cursors_.resize(sources_.size() * kKindsPerSource);
  }

  GridPlan plan(int band_rows) && {
    plan_.pitch = (static_cast<size_t>(grid_.size.width) + 31) / 32 * 32;
    const size_t groups = (plan_.pitch * grid_.size.height + grid_.taps.size()) / kGroupSamples * 17 / 16;
    plan_.taps.reserve(groups);
    plan_.destinations.reserve(groups);
    plan_.offsets.reserve(groups * kMaxWindows);
    for (int top = 0; top < grid_.size.height; top += band_rows) {
      mark_band();
      next_layer_ = static_cast<uint32_t>(plan_.pitch * band_rows);
      for (int row = 0; row < band_rows && top + row < grid_.size.height; ++row) {
        add_row(static_cast<size_t>(top + row) * grid_.size.width, static_cast<uint32_t>(row * plan_.pitch));
      }
      sort_into_runs();
      plan_.scratch_bytes = std::max<size_t>(plan_.scratch_bytes, next_layer_);
    }
    mark_band();
    plan_.offsets.resize(plan_.offsets.size() + kPrefetchOffsets);
    return std::move(plan_);
  }

 private:
  struct Pending {
    uint32_t fit, kind, destination;
  };
  struct Cursor {
    uint32_t groups, next_group, next_offset;
  };
  struct Layer {
    Lanes lanes;
    std::array<uint16_t, kGroupSamples> weights{};
    uint8_t camera;
  };

  void add_source(const ChannelLayout& layout, size_t camera, uint8_t channel) {
    const PlaneLimits limits{layout.offset,
                             layout.stride,
                             layout.step,
                             layout.plane_end,
                             32 * (layout.size.width - 1),
                             32 * (layout.size.height - 1),
                             border_ == Border::kReplicate};
    sources_.push_back({limits, layout.size, static_cast<uint8_t>(camera), channel});
  }

  void mark_band() {
    const auto count = [](const auto& list) { return static_cast<uint32_t>(list.size()); };
    plan_.bands.push_back({count(plan_.runs), count(plan_.patches), count(plan_.blends), count(plan_.spans)});
  }

  // `first` indexes the grid; `destination` is the row's.
  void add_row(size_t first, uint32_t destination) {
    const auto width = static_cast<uint32_t>(grid_.size.width);
    const uint8_t* cameras = &grid_.camera[first];
    uint32_t planned = 0;
    for (uint32_t start = 0, end = 0; start < width; start = end) {
      end = start + 1;
      while (end + 8 <= width && std::memcmp(cameras + end - 1, cameras + end, 8) == 0) end += 8;
      while (end < width && cameras[end] == cameras[start]) ++end;
      plan_.spans.push_back({destination + start, end - start, cameras[start]});

      // A group that straddles the span's start or the row's end, and then the whole groups inside the span.
      for (; planned < end; planned += kGroupSamples) {
        uint32_t whole = 0;
        while (planned >= start && planned + whole + kGroupSamples <= end && !is_blended(first + planned + whole)) {
          whole += kGroupSamples;
        }
        if (whole == 0) {
          add_mixed_group(first + planned, std::min<uint32_t>(kGroupSamples, width - planned), destination + planned);
          continue;
        }
        if (cameras[start] != kNoCamera) add_groups(first + planned, whole / kGroupSamples, destination + planned);
        planned += whole - kGroupSamples;
      }
    }
  }

  bool is_blended(size_t first, size_t count = kGroupSamples) const {
    return !grid_.first_tap.empty() && grid_.first_tap[first] != grid_.first_tap[first + count];
  }

  // The common case: whole groups of one camera, with no blends.
  void add_groups(size_t first, uint32_t groups, uint32_t destination) {
    const uint8_t camera = grid_.camera[first];
    for (uint32_t source = first_source_[camera]; source < first_source_[camera + 1]; ++source) {
      const uint32_t fits = fit(source, &grid_.x32[first], &grid_.y32[first], groups);
      for (uint32_t group = 0; group < groups; ++group) {
        const uint32_t x = group * kGroupSamples;
        if (!accept(source, fits + group, destination + x)) add_awkward(source, lanes_at(first + x), destination + x);
      }
    }
  }

  Lanes lanes_at(size_t first, size_t count = kGroupSamples) const {
    Lanes lanes;
    std::copy_n(&grid_.x32[first], count, lanes.x32.begin());
    std::copy_n(&grid_.y32[first], count, lanes.y32.begin());
    std::copy_n(&grid_.camera[first], count, lanes.camera.begin());
    return lanes;
  }

  void add_mixed_group(size_t first, size_t count, uint32_t destination) {
    if (is_blended(first, count)) return add_blend(first, count, destination);
    add_lanes(lanes_at(first, count), destination);
  }

  // The first lane's camera gets the group; the lanes of other cameras get patches.
  void add_lanes(Lanes lanes, uint32_t destination) {
    const auto lead = std::ranges::find_if(lanes.camera, [](uint8_t camera) { return camera != kNoCamera; });
    if (lead == lanes.camera.end()) return;
    const uint8_t camera = *lead;
    for (uint32_t lane = 0; lane < kGroupSamples; ++lane) {
      if (lanes.camera[lane] == camera || lanes.camera[lane] == kNoCamera) continue;
      for (uint32_t source = first_source_[lanes.camera[lane]]; source < first_source_[lanes.camera[lane] + 1];
           ++source) {
        add_patch(sources_[source], lanes.x32[lane], lanes.y32[lane], destination + lane);
      }
      lanes.camera[lane] = kNoCamera;
    }
    for (uint32_t source = first_source_[camera]; source < first_source_[camera + 1]; ++source) {
      add_awkward(source, lanes, destination);
    }
  }

  // Applies the border lane by lane and patches what is left. Unused lanes repeat a used one, which costs no window.
  void add_awkward(uint32_t source_index, Lanes lanes, uint32_t destination) {
    const Source& source = sources_[source_index];
    const PlaneLimits& plane = source.limits;
    int used = -1;
    for (int lane = 0; lane < kGroupSamples; ++lane) {
      if (lanes.camera[lane] == kNoCamera) continue;
      const auto x32 = position_inside(lanes.x32[lane], source.size.width, border_);
      const auto y32 = position_inside(lanes.y32[lane], source.size.height, border_);
      if (x32 && y32 &&
          plane.offset + ((*y32 >> 5) + 1) * plane.stride + (*x32 >> 5) * plane.step + kWindowBytes <= plane.end) {
        lanes.x32[lane] = *x32;
        lanes.y32[lane] = *y32;
        used = lane;
      } else {
        add_patch(source, lanes.x32[lane], lanes.y32[lane], destination + lane);
        lanes.camera[lane] = kNoCamera;
      }
    }
    if (used < 0) return;
    for (int lane = 0; lane < kGroupSamples; ++lane) {
      if (lanes.camera[lane] != kNoCamera) continue;
      lanes.x32[lane] = lanes.x32[used];
      lanes.y32[lane] = lanes.y32[used];
    }
    accept(source_index, fit(source_index, lanes.x32.data(), lanes.y32.data(), 1), destination);
  }

  void add_patch(const Source& source, int32_t x32, int32_t y32, uint32_t destination) {
    plan_.patches.push_back({destination, x32, y32, source.camera, source.channel});
    if (source.limits.step == 2) {
      plan_.patches.push_back({destination, x32, y32, source.camera, static_cast<uint8_t>(3 - source.channel)});
    }
  }

  // The nth taps of neighbouring samples lie close together, so those of one camera make a layer.
  void add_blend(size_t first, size_t count, uint32_t destination) {
    layers_.clear();
    for (size_t lane = 0; lane < count; ++lane) {
      const size_t index = first + lane;
      if (grid_.camera[index] == kNoCamera) continue;
      const Tap own{grid_.x32[index], grid_.y32[index], kBlendWeightSum, grid_.camera[index]};
      std::span<const Tap> taps(grid_.taps.data() + grid_.first_tap[index],
                                grid_.taps.data() + grid_.first_tap[index + 1]);
      if (taps.empty()) taps = {&own, 1};
      std::array<uint16_t, kMaxCameras> search_from{};
      for (const Tap& tap : taps) {
        uint16_t& at = search_from[tap.camera];
        while (at < layers_.size() && layers_[at].camera != tap.camera) ++at;
        if (at == layers_.size()) layers_.push_back({.camera = tap.camera});
        Layer& layer = layers_[at++];
        layer.lanes.x32[lane] = tap.x32;
        layer.lanes.y32[lane] = tap.y32;
        layer.lanes.camera[lane] = tap.camera;
        layer.weights[lane] = tap.weight;
      }
    }
    plan_.blends.push_back(
        {destination, next_layer_, static_cast<uint32_t>(layers_.size()), static_cast<uint32_t>(plan_.weights.size())});
    for (const Layer& layer : layers_) {
      add_lanes(layer.lanes, next_layer_);
      next_layer_ += kGroupSamples;
      plan_.weights.insert(plan_.weights.end(), layer.weights.begin(), layer.weights.end());
    }
  }

  // Returns the index of the first fit.
  uint32_t fit(uint32_t source, const int32_t* x32, const int32_t* y32, uint32_t groups) {
    const uint32_t first = std::exchange(fit_count_, fit_count_ + groups);
    if (fits_.size() < fit_count_) {
      fits_.resize(2 * static_cast<size_t>(fit_count_));
      pending_.resize(fits_.size());
    }
    kernels_.fit(sources_[source].limits, x32, y32, groups, &fits_[first]);
    return first;
  }

  bool accept(uint32_t source, uint32_t fit_index, uint32_t destination) {
    const GroupFit& fit = fits_[fit_index];
    if (fit.windows == 0) return false;
    const uint32_t kind = source * kKindsPerSource + 2 * fit.windows + (fit.one_row ? 1 : 0);
    pending_[pending_count_++] = {fit_index, kind, destination};
    ++cursors_[kind].groups;
    return true;
  }

  // A counting sort of the band's groups by kind, which keeps their order within a run.
  void sort_into_runs() {
    const size_t first_run = plan_.runs.size();
    auto groups = static_cast<uint32_t>(plan_.taps.size()), offsets = static_cast<uint32_t>(plan_.offsets.size());
    for (uint32_t kind = 0; kind < cursors_.size(); ++kind) {
      if (cursors_[kind].groups == 0) continue;
      const Source& source = sources_[kind / kKindsPerSource];
      const auto windows = static_cast<uint8_t>(kind % kKindsPerSource / 2);
      const uint32_t count = cursors_[kind].groups;
      plan_.runs.push_back({groups, count, offsets, source.camera, source.channel, windows, kind % 2 != 0});
      cursors_[kind] = {0, groups, offsets};
      groups += padded(count);
      offsets += padded(count) * offsets_per_group(windows);
    }
    plan_.taps.resize(groups);
    plan_.destinations.resize(groups);
    plan_.offsets.resize(offsets);

    for (const Pending& group : std::span(pending_).first(pending_count_)) {
      const GroupFit& fit = fits_[group.fit];
      Cursor& cursor = cursors_[group.kind];
      plan_.taps[cursor.next_group] = fit.taps;
      plan_.destinations[cursor.next_group++] = group.destination;
      uint32_t* to = &plan_.offsets[cursor.next_offset];
      const int count = offsets_per_group(fit.windows);
      cursor.next_offset += count;
      for (int window = 0; window < kGathered && window < count; ++window) to[window] = fit.offsets[window];
    }
    for (Run& run : std::span(plan_.runs).subspan(first_run)) pad(run);
    fit_count_ = pending_count_ = 0;
    share_with_band_before(first_run);
  }

  // In crops and even resizes one band differs from the last only in its offsets, which makes the plan a third the
  // size.
  void share_with_band_before(size_t first_run) {
    if (first_run == plan_.runs.size()) return;
    const uint32_t first = plan_.runs[first_run].first_group;
    const auto count = static_cast<uint32_t>(plan_.taps.size() - first);
    const auto repeats = [&](const auto& list) {
      return std::memcmp(&list[first], &list[first - count], count * sizeof(list[0])) == 0;
    };
    if (count > first || !repeats(plan_.taps) || !repeats(plan_.destinations)) return;
    for (Run& run : std::span(plan_.runs).subspan(first_run)) run.first_group -= count;
    plan_.taps.resize(first);
    plan_.destinations.resize(first);
  }

  static uint32_t padded(uint32_t groups) { return (groups + kRunAlignment - 1) / kRunAlignment * kRunAlignment; }

  // Repeats the run's last group.
  void pad(Run& run) {
    for (; run.groups != padded(run.groups); ++run.groups) {
      const uint32_t group = run.first_group + run.groups;
      plan_.taps[group] = plan_.taps[group - 1];
      plan_.destinations[group] = plan_.destinations[group - 1];
      const int count = offsets_per_group(run.windows);
      uint32_t* offsets = &plan_.offsets[run.first_offset + run.groups * count];
      std::copy_n(offsets - count, count, offsets);
    }
  }

  const Kernels& kernels_;
  const GridMap& grid_;
  const Border border_;
  std::vector<Source> sources_;
  std::vector<uint32_t> first_source_;  // By camera, with one more at the end.
  GridPlan plan_;

  // Of the band in hand.
  std::vector<GroupFit> fits_;
  std::vector<Pending> pending_;
  uint32_t fit_count_ = 0, pending_count_ = 0;
  std::vector<Cursor> cursors_;  // By kind.
  std::vector<Layer> layers_;
  uint32_t next_layer_ = 0;
};

}  // namespace

size_t GridPlan::bytes() const {
  const auto sum = [](const auto&... lists) { return (std::span(lists).size_bytes() + ...); };
  return sum(bands, runs, patches, blends, spans, taps, destinations, offsets, weights);
}

GridPlan plan_grid(const Kernels& kernels, const GridMap& grid, Border border, std::span<const PlaneChannels> cameras,
                   bool chroma, int band_rows) {
  return Planner(kernels, grid, border, cameras, chroma).plan(band_rows);
}

}  // namespace camwarp::cpu
