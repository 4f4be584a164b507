#pragma once

// A map as warp.cl reads it. The structs here have twins there.

#include <array>
#include <span>
#include <vector>

#include "transforms/map.h"
#include "transforms/tensor_format.h"

namespace camwarp::opencl {

// How a group of eight samples is read, and what its head's `base` and its entries then hold.
enum class GroupKind : uint8_t {
  kTwoRows,  // base: an offset from the channel's start. Entry: the upper left tap's offset from it << 10 | q << 5 | p.
  kOneRow,   // The same with every q 0: the row below is not read.
  kUnseen,
  kListed,  // base: an index into `taps`. Entry: the first tap's index from it << 10 | the number of taps.
};

// On a CPU, an item prefetches for the group this far ahead, so as many more heads follow the last.
inline constexpr int kPrefetchGroups = 96;

struct GroupHead {
  uint32_t base;
  uint32_t place;  // row << 18 | column / 8 << 7 | kind << 5 | camera
};

struct Setup {
  struct Channel {
    uint32_t offset, stride, step;
    int32_t width, height;
  };

  int32_t width, height, luma_groups, groups;
  int32_t layout, element_bytes, border;  // element_bytes is 0 for uint8.
  int32_t y_black, y_gain, r_from_v, g_from_u, g_from_v, b_from_u;
  std::array<int32_t, 3> border_yuv, border_value;
  std::array<Channel, 3 * kMaxCameras> channels;
};

// The rows of a plane that are read: none if `first` is past `last`.
struct TouchedRows {
  int first = kMaxSidePx, last = -1;
};

struct Table {
  Table(const Map& map, std::span<const FrameLayout> layouts, const TensorFormat& format);

  Setup setup{};
  // Luma groups row by row, then chroma groups.
  std::vector<GroupHead> heads;
  std::vector<std::array<uint32_t, 8>> entries;
  // A sample's first tap is of its main camera.
  std::vector<Tap> taps;
  // By camera: luma, chroma.
  std::vector<std::array<TouchedRows, 2>> touched;
};

}  // namespace camwarp::opencl
