#pragma once

#include <array>
#include <span>
#include <vector>

#include "transforms/cpu/kernels.h"
#include "transforms/sampling.h"

namespace camwarp::cpu {

// Output rows sampled together into a scratch area that stays in cache, and then written in the tensor's layout.
inline constexpr int kBandRows = 8;

// Positions called `destination` are in the scratch area of one channel. It holds a band's rows, `pitch` apart, and
// after them the layers of its blends.

struct Run {
  uint32_t first_group, groups, first_offset;
  uint8_t camera, channel, windows;  // For interleaved chroma, the channel that comes first in memory.
  bool one_row;
};

// A sample that no group can read: part border value, across a wrap's seam, at the plane's end, or of another camera
// than its neighbours. It replaces what its group wrote.
struct Patch {
  uint32_t destination;
  int32_t x32, y32;
  uint8_t camera, channel;
};

// One group of blended samples: the weighted sum of `layers` groups, which lie end to end from `first_layer`.
struct Blend {
  uint32_t destination, first_layer, layers, first_weight;
};

// Neighbouring samples of one camera, or of none.
struct Span {
  uint32_t destination, length;
  uint8_t camera;
};

// How to sample one grid of a map.
struct GridPlan {
  // Where each band's entries start in the lists below; there is one more than there are bands.
  struct Band {
    uint32_t run, patch, blend, span;
  };

  template <typename T>
  std::span<const T> of_band(int band, const std::vector<T>& list, uint32_t Band::* start) const {
    return std::span(list).subspan(bands[band].*start, bands[band + 1].*start - bands[band].*start);
  }
  size_t bytes() const;

  size_t pitch = 0;
  size_t scratch_bytes = 0;
  std::vector<Band> bands;
  std::vector<Run> runs;
  std::vector<Patch> patches;
  std::vector<Blend> blends;
  std::vector<Span> spans;
  std::vector<GroupTaps> taps;
  std::vector<uint32_t> destinations;
  std::vector<uint32_t> offsets;
  std::vector<uint16_t> weights;
};

using PlaneChannels = std::array<ChannelLayout, 3>;

// Plans the luma grid or, if `chroma`, the grid of U and V, in bands of `band_rows`.
GridPlan plan_grid(const Kernels& kernels, const GridMap& grid, Border border, std::span<const PlaneChannels> cameras,
                   bool chroma, int band_rows);

}  // namespace camwarp::cpu
