#pragma once

// Turns a grid of a map into batches of octets. See kernels.h.

#include <array>
#include <span>
#include <vector>

#include "transforms/cpu/plans.h"
#include "transforms/sampling.h"

namespace camwarp::cpu {

// A list for each band: a few output rows that are sampled together, and stay in cache until they are written.
template <typename T>
struct ByBand {
  std::span<const T> of(int band) const {
    return std::span(all).subspan(starts[band], starts[band + 1] - starts[band]);
  }
  void end_band() { starts.push_back(static_cast<uint32_t>(all.size())); }

  std::vector<T> all;
  std::vector<uint32_t> starts = {0};
};

// Channels of one camera that lie in one plane and are sampled together.
struct Reader {
  PlaneLimits limits;
  Size size;
  uint8_t camera, channel_count, gap;
  std::array<uint8_t, 3> channels;  // In the order that they have in memory.
};

std::vector<Reader> readers_of(const CameraChannels& channels, size_t camera, const GridRead& read, Border border);

// A place in each channel of a band's rows or, for what goes into a mix or a tiled block, of its layers.
struct Destination {
  uint32_t offset;
  bool is_layer;
};

// Of an octet, by loading, as measured on AVX2. The planner of prefetches counts in the same units.
inline constexpr std::array<int, kLoadingCount> kLoadingCosts = {10, 15, 21, 27, 13, 16, 20, 13, 36, 36, 44};

struct Batch {
  uint32_t first_octet, octets, first_offset;
  uint8_t reader, loading;
  bool one_row, is_layer;
  uint8_t later_camera;  // Whose lines `ahead` asks for.
  Prefetches ahead;      // Of OctetPlan::lines.
};

// A part of OctetPlan::lines.
struct CameraLines {
  size_t first, count;
  uint8_t camera;
};

// A sample that no octet can read: part border value, across a wrap's seam, or at the plane's end. It replaces what its
// octet wrote.
struct Patch {
  Destination destination;
  int32_t x32, y32;
  uint8_t reader;
};

// Neighbouring octets that read nothing but a constant border.
struct Outside {
  Destination destination;
  uint32_t samples;
  uint8_t reader;
};

// An octet of blended samples, or of several cameras' samples: the weighted sum of `layers` octets that lie end to end.
struct Mix {
  uint32_t destination, first_layer, layers, first_weight;
};

struct OctetPlan {
  size_t bytes() const {
    return bytes_in(batches.all, patches.all, outside.all, mixes.all, tiled.all, taps, destinations, offsets, weights,
                    lines);
  }

  GridRead read;
  size_t layer_bytes = 0;  // The most that a band needs for one channel.
  std::vector<Reader> readers;
  ByBand<Batch> batches;
  ByBand<Patch> patches;
  ByBand<Outside> outside;
  ByBand<Mix> mixes;
  ByBand<TiledBlock> tiled;
  std::vector<OctetTaps> taps;
  std::vector<uint32_t> destinations;
  std::vector<uint32_t> offsets;
  std::vector<uint16_t> weights;
  // The offset of each cache line that a reader needs, listed once: in the band that first reads it.
  std::vector<uint32_t> lines;
  ByBand<CameraLines> new_lines;
};

// A band's rows are `rounded_up(width, kOctet)` apart. The batches prefetch nothing: see prefetch_planner.h.
OctetPlan plan_octets(const Kernels& kernels, const GridMap& grid, Border border,
                      std::span<const CameraChannels> cameras, const GridRead& read, int band_rows);

}  // namespace camwarp::cpu
