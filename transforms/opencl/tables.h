#pragma once

// What an output reads, as the kernels take it. The structs here have twins in samples.cl.
//
// A work item makes a group: eight neighbouring samples of a row. Luma groups come row by row, then chroma groups.

#include <array>
#include <span>
#include <vector>

#include "transforms/opencl/programs.h"
#include "transforms/reads.h"
#include "transforms/tensor_format.h"

namespace camwarp::opencl {

inline constexpr int kLanes = 8;
// A fraction is 0 to 32, so that the last sample of a row can be read as the second of a pair.
inline constexpr int kFractionBits = 6;
inline constexpr int kTapCountBits = 10;
// On a CPU, a map's item prefetches for the group this far ahead, so as many more heads follow the last.
inline constexpr int kPrefetchGroups = 96;

// How a map's group is read, and what its base and its eight entries then hold.
enum class GroupKind : uint8_t {
  kTwoRows,  // Base: an offset into the plane. Entry: the upper left tap's offset from it, q and p.
  kOneRow,   // The same with every q 0: the row below is not read.
  kUnseen,
  kOutside,  // Every tap reads a constant border.
  kListed,   // Base: an index into the taps. Entry: the first tap's index from it, and the number of taps.
};

struct Setup {
  // Sample (x, y) is byte `byte` of the cell of `step` bytes at `offset + y * stride + x * step`.
  struct Channel {
    uint32_t offset, stride, step, byte;
    int32_t width, height;
  };
  struct Camera {
    std::array<Channel, 3> channels;
    int32_t as_rgb;
  };
  // The luma or the chroma grid. Items make the rows from `top` on.
  struct Grid {
    int32_t width, top, groups_in_row, groups;
    // Of a separable map; an exact resize has only the numbers of taps.
    int32_t taps_across, taps_down, seen_top, seen_rows, first_column, first_row, first_share;
  };
  struct ExactResize {
    int32_t is_linear, chroma_shift_x, chroma_shift_y, is_mono;
    int32_t kept_width, kept_height, left, top, flip;  // The kept part lies at (left, top) before the flip.
    std::array<int32_t, 2> origin, per_column, per_row;
    int32_t first_source_row, narrowed_pixels;  // Of Pillow's image between its two passes.
  };

  int32_t width, height, layout, is_rgb, is_wide, border, has_rgb_camera;
  int32_t y_least, y_black, y_gain, r_from_v, g_from_u, g_from_v, b_from_u;
  std::array<std::array<int32_t, 4>, 3> yuv_from_rgb;  // Three gains and a bias.
  std::array<int32_t, 3> border_yuv, border_rgb, border_value, padding;
  std::array<Grid, 2> grids;
  ExactResize resize;
  std::array<Camera, kMaxCameras> cameras;
};

// None if `first` is past `last`.
struct Rows {
  void add(int row) { *this = {std::min(first, row), std::max(last, row)}; }
  int count() const { return std::max(last - first + 1, 0); }

  int first = kMaxSidePx, last = -1;
};

struct Tables {
  // Fills in all that does not depend on the kind of reads. `rows` holds every row of the output that shows a picture.
  Tables(Program which, std::span<const FrameLayout> layouts, const TensorFormat& format, Rows rows);

  // The rows of a camera's plane that are read.
  Rows touched_rows(size_t camera, const FrameLayout& layout, int plane) const;

  Program program;
  Setup setup{};
  Rows made_rows;                              // Of the output; the rest is padding.
  std::array<std::vector<uint32_t>, 3> words;  // The program's .cl file says what they hold.
  std::vector<std::array<Rows, 2>> touched;    // By camera and grid.
};

Tables make_tables(const Map& map, std::span<const FrameLayout> layouts, const TensorFormat& format);
Tables make_tables(const SeparableMap& map, std::span<const FrameLayout> layouts, const TensorFormat& format);
Tables make_tables(const Resize& resize, std::span<const FrameLayout> layouts, const TensorFormat& format);

// The first of two neighbouring samples on an axis, and the share of the second in 1/32.
struct SamplePair {
  // `position32` lies inside the axis, whose `length` is at least 2.
  SamplePair(int32_t position32, int length)
      : first(std::min(position32 >> 5, length - 2)), fraction(position32 - 32 * first) {}

  uint32_t first, fraction;
};

}  // namespace camwarp::opencl
