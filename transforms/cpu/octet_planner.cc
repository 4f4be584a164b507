#include "transforms/cpu/octet_planner.h"

#include <cstring>
#include <numeric>
#include <utility>

namespace camwarp::cpu {
namespace {

// Memory answers several streams of lines sooner than one.
constexpr size_t kPrefetchStreams = 6;

constexpr int kUntilingCost = 6;  // Of putting a tiled block in order, on the scale of kLoadingCosts.

// Eight reads of one camera on their way to being an octet. A lane that is not used may get any value.
struct Lanes {
  std::array<int32_t, kOctet> x32{}, y32{};
  std::array<bool, kOctet> used{};
  uint8_t camera = kNoCamera;
};

// Octets of one kind go into one batch.
struct Kind {
  static constexpr uint32_t kPerReader = 4 * kLoadingCount;

  static uint32_t index(uint32_t reader, const OctetFit& fit, bool is_layer) {
    return reader * kPerReader + 4 * fit.loading + (fit.one_row ? 2 : 0) + (is_layer ? 1 : 0);
  }
  static Batch batch(uint32_t index) {
    return {.reader = static_cast<uint8_t>(index / kPerReader),
            .loading = static_cast<uint8_t>(index % kPerReader / 4),
            .one_row = (index & 2) != 0,
            .is_layer = (index & 1) != 0};
  }
};

class Planner {
 public:
  Planner(const Kernels& kernels, const GridMap& grid, Border border, std::span<const CameraChannels> cameras,
          const GridRead& read)
      : kernels_(kernels), grid_(grid), border_(border), plan_{read} {
    for (size_t camera = 0; camera < cameras.size(); ++camera) {
      std::ranges::copy(readers_of(cameras[camera], camera, read, border), std::back_inserter(plan_.readers));
      first_reader_.push_back(static_cast<uint32_t>(plan_.readers.size()));
    }
    for (const Reader& reader : plan_.readers) {
      lines_.push_back({std::vector<uint8_t>(reader.limits.end / kLineBytes + 1)});
    }
    cursors_.resize(plan_.readers.size() * Kind::kPerReader);
  }

  OctetPlan plan(int band_rows) && {
    const size_t pitch = rounded_up(grid_.size.width, kOctet);
    const size_t octets = (pitch * grid_.size.height + grid_.taps.size()) / kOctet * 17 / 16;
    plan_.taps.reserve(octets);
    plan_.destinations.reserve(octets);
    plan_.offsets.reserve(octets * kMaxWindows);
    for (int top = 0; top < grid_.size.height; top += band_rows) {
      next_layer_ = 0;
      const int rows = std::min(band_rows, grid_.size.height - top);
      for (int row = 0; row < rows; ++row) {
        const size_t first = static_cast<size_t>(top + row) * grid_.size.width;
        const auto destination = static_cast<uint32_t>(row * pitch);
        if (row % kTileRows == 0) {
          is_tiled_.assign(pitch / kOctet, false);
          for (int x = 0; row + kTileRows <= rows && x + kOctet <= grid_.size.width; x += kOctet) {
            is_tiled_[x / kOctet] = try_tiles(first + x, destination + x);
          }
        }
        add_row(first, destination);
      }
      list_lines_of_band();
      sort_into_batches();
      plan_.layer_bytes = std::max<size_t>(plan_.layer_bytes, next_layer_);
      plan_.batches.end_band();
      plan_.patches.end_band();
      plan_.outside.end_band();
      plan_.mixes.end_band();
      plan_.tiled.end_band();
    }
    return std::move(plan_);
  }

 private:
  struct Pending {
    uint32_t fit, kind, destination;
  };
  struct Cursor {
    uint32_t octets, next_octet, next_offset;
  };
  struct Layer {
    Lanes lanes;
    std::array<uint16_t, kOctet> weights{};
  };
  struct ReaderLines {
    std::vector<uint8_t> is_listed;
    std::vector<uint32_t> of_band;
  };

  // `first` indexes the grid; `destination` is the row's.
  void add_row(size_t first, uint32_t destination) {
    const auto width = static_cast<uint32_t>(grid_.size.width);
    for (uint32_t x = 0; x < width;) {
      const uint8_t camera = grid_.camera[first + x];
      uint32_t end = x;
      while (end + kOctet <= width && !is_tiled_[end / kOctet] && is_plain(first + end, camera)) end += kOctet;
      if (end == x) {
        if (!is_tiled_[x / kOctet]) add_uneven_octet(first + x, std::min<uint32_t>(kOctet, width - x), destination + x);
        end += kOctet;
      } else if (camera != kNoCamera) {
        add_plain_octets(first + x, (end - x) / kOctet, destination + x);
      }
      x = end;
    }
  }

  bool is_blended(size_t first, size_t count) const {
    return !grid_.first_tap.empty() && grid_.first_tap[first] != grid_.first_tap[first + count];
  }

  // Whether a whole octet has this camera, and no blends.
  bool is_plain(size_t first, uint8_t camera) const {
    const uint64_t same = camera * (UINT64_MAX / UINT8_MAX);
    return std::memcmp(&grid_.camera[first], &same, kOctet) == 0 && (camera == kNoCamera || !is_blended(first, kOctet));
  }

  // Adds the block whose top left sample is `first`, if it is cheaper as tiles than as rows.
  bool try_tiles(size_t first, uint32_t destination) {
    constexpr int kSamples = kOctet * kTileRows;
    constexpr int32_t kLeastSlope32 = 32;  // A row that crosses fewer source rows needs few windows anyway.
    const uint8_t camera = grid_.camera[first];
    if (camera == kNoCamera || std::abs(int64_t{grid_.y32[first + kOctet - 1]} - grid_.y32[first]) <= kLeastSlope32) {
      return false;
    }
    std::array<int32_t, 2 * kSamples> x32, y32;  // As tiles, and then as rows.
    for (int row = 0; row < kTileRows; ++row) {
      const size_t start = first + static_cast<size_t>(row) * grid_.size.width;
      if (!is_plain(start, camera)) return false;
      for (int x = 0; x < kOctet; ++x) {
        const int in_tiles = x / kTileWidth * kOctet + row * kTileWidth + x % kTileWidth;
        x32[in_tiles] = x32[kSamples + row * kOctet + x] = grid_.x32[start + x];
        y32[in_tiles] = y32[kSamples + row * kOctet + x] = grid_.y32[start + x];
      }
    }
    const uint32_t first_fit = fit_count_, first_reader = first_reader_[camera], end_reader = first_reader_[camera + 1];
    int gain = -kUntilingCost;
    for (uint32_t reader = first_reader; reader < end_reader; ++reader) {
      const uint32_t fits = fit(reader, x32.data(), y32.data(), 2 * kTileRows);
      for (uint32_t i = fits; i < fits + kTileRows; ++i) {
        const OctetFit &tile = fits_[i], &row = fits_[i + kTileRows];
        if (!tile.fits || !row.fits) return false;
        gain += kLoadingCosts[row.loading] - kLoadingCosts[tile.loading];
      }
    }
    if (gain <= 0) return false;
    for (uint32_t reader = first_reader; reader < end_reader; ++reader) {
      for (uint32_t i = 0; i < kTileRows; ++i) {
        accept(reader, first_fit + (reader - first_reader) * 2 * kTileRows + i, {next_layer_ + i * kOctet, true});
      }
    }
    plan_.tiled.all.push_back({destination, std::exchange(next_layer_, next_layer_ + kSamples)});
    return true;
  }

  void add_plain_octets(size_t first, uint32_t octets, uint32_t destination) {
    const uint8_t camera = grid_.camera[first];
    for (uint32_t reader = first_reader_[camera]; reader < first_reader_[camera + 1]; ++reader) {
      const uint32_t fits = fit(reader, &grid_.x32[first], &grid_.y32[first], octets);
      for (uint32_t octet = 0; octet < octets; ++octet) {
        const uint32_t x = octet * kOctet;
        if (accept(reader, fits + octet, {destination + x, false})) continue;
        Lanes lanes;
        std::copy_n(&grid_.x32[first + x], kOctet, lanes.x32.begin());
        std::copy_n(&grid_.y32[first + x], kOctet, lanes.y32.begin());
        lanes.used.fill(true);
        add_with_patches(reader, lanes, {destination + x, false});
      }
    }
  }

  // The nth taps of neighbouring samples lie close together, so those of one camera make a layer.
  void add_uneven_octet(size_t first, size_t count, uint32_t destination) {
    layers_.clear();
    for (size_t lane = 0; lane < count; ++lane) {
      if (grid_.camera[first + lane] == kNoCamera) continue;
      const Tap own = grid_.own_tap(first + lane);
      const std::span<const Tap> taps = grid_.taps_of(first + lane);
      std::array<uint16_t, kMaxCameras> search_from{};
      for (const Tap& tap : taps.empty() ? std::span(&own, 1) : taps) {
        uint16_t& at = search_from[tap.camera];
        while (at < layers_.size() && layers_[at].lanes.camera != tap.camera) ++at;
        if (at == layers_.size()) layers_.push_back({{.camera = tap.camera}});
        Layer& layer = layers_[at++];
        layer.lanes.x32[lane] = tap.x32;
        layer.lanes.y32[lane] = tap.y32;
        layer.lanes.used[lane] = true;
        layer.weights[lane] = tap.weight;
      }
    }
    if (layers_.empty()) return;
    if (layers_.size() == 1) return add_lanes(layers_[0].lanes, {destination, false});
    plan_.mixes.all.push_back(
        {destination, next_layer_, static_cast<uint32_t>(layers_.size()), static_cast<uint32_t>(plan_.weights.size())});
    for (const Layer& layer : layers_) {
      add_lanes(layer.lanes, {std::exchange(next_layer_, next_layer_ + kOctet), true});
      plan_.weights.insert(plan_.weights.end(), layer.weights.begin(), layer.weights.end());
    }
  }

  void add_lanes(const Lanes& lanes, Destination destination) {
    for (uint32_t reader = first_reader_[lanes.camera]; reader < first_reader_[lanes.camera + 1]; ++reader) {
      add_with_patches(reader, lanes, destination);
    }
  }

  bool try_as_outside(uint32_t reader, const Lanes& lanes, Destination destination) {
    if (border_ != Border::kConstant) return false;
    for (int lane = 0; lane < kOctet; ++lane) {
      if (lanes.used[lane] && sides_beyond(lanes.x32[lane], lanes.y32[lane], plan_.readers[reader].size) == 0)
        return false;
    }
    std::vector<Outside>& all = plan_.outside.all;
    const bool follows = all.size() > plan_.outside.starts.back() && all.back().reader == reader &&
                         all.back().destination.is_layer == destination.is_layer &&
                         all.back().destination.offset + all.back().samples == destination.offset;
    if (!follows) all.push_back({destination, 0, static_cast<uint8_t>(reader)});
    all.back().samples += kOctet;
    return true;
  }

  // Applies the border lane by lane and patches what is left. Unused lanes repeat a used one, which costs no window.
  void add_with_patches(uint32_t reader, Lanes lanes, Destination destination) {
    if (try_as_outside(reader, lanes, destination)) return;
    const PlaneLimits& plane = plan_.readers[reader].limits;
    const Size size = plan_.readers[reader].size;
    int used = -1;
    for (int lane = 0; lane < kOctet; ++lane) {
      if (!lanes.used[lane]) continue;
      const auto x32 = position_inside(lanes.x32[lane], size.width, border_);
      const auto y32 = position_inside(lanes.y32[lane], size.height, border_);
      if (x32 && y32 &&
          plane.offset + ((*y32 >> 5) + 1) * plane.stride + (*x32 >> 5) * plane.step + kWindowBytes <= plane.end) {
        lanes.x32[lane] = *x32;
        lanes.y32[lane] = *y32;
        used = lane;
      } else {
        plan_.patches.all.push_back({{destination.offset + lane, destination.is_layer},
                                     lanes.x32[lane],
                                     lanes.y32[lane],
                                     static_cast<uint8_t>(reader)});
        lanes.used[lane] = false;
      }
    }
    if (used < 0) return;
    for (int lane = 0; lane < kOctet; ++lane) {
      if (lanes.used[lane]) continue;
      lanes.x32[lane] = lanes.x32[used];
      lanes.y32[lane] = lanes.y32[used];
    }
    accept(reader, fit(reader, lanes.x32.data(), lanes.y32.data(), 1), destination);
  }

  // Returns the index of the first fit.
  uint32_t fit(uint32_t reader, const int32_t* x32, const int32_t* y32, uint32_t octets) {
    const uint32_t first = std::exchange(fit_count_, fit_count_ + octets);
    if (fits_.size() < fit_count_) {
      fits_.resize(2 * static_cast<size_t>(fit_count_));
      pending_.resize(fits_.size());
    }
    kernels_.fit(plan_.readers[reader].limits, x32, y32, octets, &fits_[first]);
    return first;
  }

  bool accept(uint32_t reader, uint32_t fit_index, Destination destination) {
    const OctetFit& fit = fits_[fit_index];
    if (!fit.fits) return false;
    const uint32_t kind = Kind::index(reader, fit, destination.is_layer);
    pending_[pending_count_++] = {fit_index, kind, destination.offset};
    ++cursors_[kind].octets;

    ReaderLines& lines = lines_[reader];
    const uint32_t row_step = fit.one_row ? 0 : plan_.readers[reader].limits.stride;
    for (const uint32_t upper : std::span(fit.offsets).first(kLoadings[fit.loading].offsets)) {
      for (uint32_t row = 0; row <= (is_stack(fit.loading) ? kLoadings[fit.loading].windows : 1U); ++row) {
        const uint32_t offset = upper + row * row_step;
        if (std::exchange(lines.is_listed[offset / kLineBytes], 1) == 0) lines.of_band.push_back(offset);
      }
    }
    return true;
  }

  void list_lines_of_band() {
    for (size_t reader = 0; reader < lines_.size(); ++reader) {
      std::vector<uint32_t>& lines = lines_[reader].of_band;
      if (lines.empty()) continue;
      plan_.new_lines.all.push_back({plan_.lines.size(), lines.size(), plan_.readers[reader].camera});
      std::ranges::sort(lines);
      const size_t stream_length = (lines.size() + kPrefetchStreams - 1) / kPrefetchStreams;
      for (size_t start = 0; start < stream_length; ++start) {
        for (size_t i = start; i < lines.size(); i += stream_length) plan_.lines.push_back(lines[i]);
      }
      lines.clear();
    }
    plan_.new_lines.end_band();
  }

  // A counting sort of the band's octets by kind, which keeps their order within a batch.
  void sort_into_batches() {
    const size_t first_batch = plan_.batches.all.size();
    auto octets = static_cast<uint32_t>(plan_.taps.size()), offsets = static_cast<uint32_t>(plan_.offsets.size());
    for (uint32_t kind = 0; kind < cursors_.size(); ++kind) {
      if (cursors_[kind].octets == 0) continue;
      Batch& batch = plan_.batches.all.emplace_back(Kind::batch(kind));
      batch.first_octet = octets;
      batch.octets = cursors_[kind].octets;
      batch.first_offset = offsets;
      cursors_[kind] = {0, octets, offsets};
      const auto padded = static_cast<uint32_t>(rounded_up(batch.octets, kBatchAlignment));
      octets += padded;
      offsets += padded * kLoadings[batch.loading].offsets;
    }
    plan_.taps.resize(octets);
    plan_.destinations.resize(octets);
    plan_.offsets.resize(offsets);

    for (const Pending& octet : std::span(pending_).first(pending_count_)) {
      const OctetFit& fit = fits_[octet.fit];
      Cursor& cursor = cursors_[octet.kind];
      plan_.taps[cursor.next_octet] = fit.taps;
      plan_.destinations[cursor.next_octet++] = octet.destination;
      uint32_t* to = &plan_.offsets[cursor.next_offset];
      const int count = kLoadings[fit.loading].offsets;
      cursor.next_offset += count;
      for (int i = 0; i < kOctet && i < count; ++i) to[i] = fit.offsets[i];
    }
    const auto batches = std::span(plan_.batches.all).subspan(first_batch);
    for (Batch& batch : batches) pad(batch);
    fit_count_ = pending_count_ = 0;
    if (!batches.empty()) share_with_band_before(batches);
  }

  // In a crop one band differs from the last only in its offsets, which makes the plan a third the size.
  void share_with_band_before(std::span<Batch> batches) {
    const uint32_t first = batches[0].first_octet;
    const auto count = static_cast<uint32_t>(plan_.taps.size() - first);
    const auto repeats = [&](const auto& list) {
      return std::memcmp(&list[first], &list[first - count], count * sizeof(list[0])) == 0;
    };
    if (count > first || !repeats(plan_.taps) || !repeats(plan_.destinations)) return;
    for (Batch& batch : batches) batch.first_octet -= count;
    plan_.taps.resize(first);
    plan_.destinations.resize(first);
  }

  // Repeats the batch's last octet.
  void pad(Batch& batch) {
    for (; batch.octets % kBatchAlignment != 0; ++batch.octets) {
      const uint32_t octet = batch.first_octet + batch.octets;
      plan_.taps[octet] = plan_.taps[octet - 1];
      plan_.destinations[octet] = plan_.destinations[octet - 1];
      const int count = kLoadings[batch.loading].offsets;
      uint32_t* offsets = &plan_.offsets[batch.first_offset + batch.octets * count];
      std::copy_n(offsets - count, count, offsets);
    }
  }

  const Kernels& kernels_;
  const GridMap& grid_;
  const Border border_;
  OctetPlan plan_;
  std::vector<uint32_t> first_reader_ = {0};  // By camera, with one more at the end.
  std::vector<ReaderLines> lines_;

  // Of the band in hand.
  std::vector<OctetFit> fits_;
  std::vector<Pending> pending_;
  uint32_t fit_count_ = 0, pending_count_ = 0;
  std::vector<Cursor> cursors_;  // By kind.
  std::vector<Layer> layers_;
  std::vector<uint8_t> is_tiled_;  // By octet, in the rows in hand.
  uint32_t next_layer_ = 0;
};

}  // namespace

std::vector<Reader> readers_of(const CameraChannels& channels, size_t camera, const GridRead& read, Border border) {
  const auto& layouts = channels.channels;
  std::vector<uint8_t> order(read.end_channel - read.first_channel);
  std::iota(order.begin(), order.end(), read.first_channel);
  std::ranges::stable_sort(order, {}, [&](uint8_t channel) { return layouts[channel].offset; });

  std::vector<Reader> readers;
  for (const uint8_t channel : order) {
    const ChannelLayout& layout = layouts[channel];
    if (!readers.empty()) {
      Reader& last = readers.back();
      const uint32_t distance = layout.offset - last.limits.offset;
      if (distance < layout.step && layout.step == last.limits.step && layout.stride == last.limits.stride &&
          layout.plane_end == last.limits.end) {
        last.gap = static_cast<uint8_t>(distance / last.channel_count);
        last.limits.sample_bytes = static_cast<int32_t>(distance + layout.step + 1);
        last.channels[last.channel_count++] = channel;
        continue;
      }
    }
    const PlaneLimits limits{layout.offset,
                             layout.stride,
                             layout.step,
                             layout.plane_end,
                             static_cast<int32_t>(layout.step + 1),
                             32 * (layout.size.width - 1),
                             32 * (layout.size.height - 1),
                             border == Border::kReplicate};
    readers.push_back({limits, layout.size, static_cast<uint8_t>(camera), 1, 0, {channel}});
  }
  return readers;
}

OctetPlan plan_octets(const Kernels& kernels, const GridMap& grid, Border border,
                      std::span<const CameraChannels> cameras, const GridRead& read, int band_rows) {
  return Planner(kernels, grid, border, cameras, read).plan(band_rows);
}

}  // namespace camwarp::cpu
