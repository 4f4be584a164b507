#pragma once

// What the plans of resizes and the SIMD targets agree on.
//
// A resize works on strips of 32 rows, which it transposes: a vector then holds one byte of every row. Each tap of a
// filter along the row becomes a plain load, with one weight for all lanes, whatever the scale and the pixel format.

#include <cstddef>
#include <cstdint>

#include "transforms/color.h"
#include "transforms/cpu/row_filter_kernels.h"

namespace camwarp::cpu {

inline constexpr size_t kLineBytes = 64;
inline constexpr int kStripRows = 32;
// Columns are transposed this many at a time, so every array of them has room for as many more.
inline constexpr int kBlockColumns = 16;

struct alignas(kStripRows) Column {
  uint8_t of_row[kStripRows];
};

// One channel of a transposed strip: sample x is the column at `origin + x * step` in `columns`.
struct ChannelColumns {
  const Column* columns;
  ptrdiff_t origin, step;
};

// Bytes `first` to `first + count` of each row. Each has `row_bytes` that may be read.
struct StripRows {
  const uint8_t* const* rows;
  size_t first, count, row_bytes;
  ptrdiff_t ahead;  // From these bytes to those that later work will read, or 0.
};

// Memory that later work will read, to be asked for meanwhile: `count` places with each output, `step` bytes apart.
struct Lookahead {
  const uint8_t* next;
  size_t step, count;
};

// Two of Pillow's weights, each cut so that its parts fit 16 bits. This serves any number of taps.
struct WeightHalves {
  static constexpr int kLowBits = 11;
  int16_t high[2], low[2];
};

// The same, each cut into four signed digits, the lowest first. That is faster, since every sum fits 16 bits, but holds
// only up to about 20 taps. Each pair of digits stands twice: 32 bits are the cheapest to put in every lane.
struct WeightDigits {
  static constexpr int kCount = 4, kLowBits = 5;  // Of the first two. The third has the bits below `top_shift`.
  int8_t digit[kCount][4];
};

// The weights of outputs that each weigh `pairs` pairs of samples: in digits, or else, if those are null, in halves.
struct PillowTaps {
  const WeightDigits* digits;
  const WeightHalves* halves;
  size_t pairs;
  int top_shift;
};

// A weight for each row, in the order of a column's lanes once they are widened; see wide_lane().
struct alignas(kStripRows) RowWeights {
  int16_t of_lane[kStripRows];
};

// Two samples side by side, or one above the other, and what each weighs.
struct LinearColumn {
  int32_t first;
  int16_t weight[2];
};

struct StripKernels {
  // The row that lane i of a widened column holds.
  int (*wide_lane)(int i);
  void (*to_columns)(const StripRows& strip, Column* out);
  // Writes whole blocks: up to kBlockColumns - 1 bytes more than `count` in each row.
  void (*to_rows)(const Column* columns, size_t count, uint8_t* out, size_t pitch);
  // Pixels `first` to `end`, both even, to R, G and B in turn. Two pixels share their U and V.
  void (*columns_to_rgb)(const ResizeRgbFromYuv& gains, const ChannelColumns* yuv, int first, int end, Column* out);

  // Output i reads the samples from first[i] on. It moves `later` on.
  void (*pillow_across)(const ChannelColumns& in, const int32_t* first, const PillowTaps& taps, size_t count,
                        Lookahead& later, Column* out, size_t out_step);
  // One row from the `2 * pairs` rows that start at `in`. `count` is rounded up to kStripRows.
  void (*pillow_down)(const uint8_t* in, size_t pitch, const PillowTaps& taps, size_t count, uint8_t* out);
  // `rows` and `row_weights` are of the upper and of the lower taps.
  void (*linear)(const ChannelColumns* rows, const RowWeights* row_weights, const LinearColumn* axis, size_t count,
                 Column* out);

  // Not on strips: see row_filter_kernels.h. Writes whole blocks of kFilterBlock.
  void (*filter_row)(const RowFilterArgs& args, uint8_t* out);
  // Pixels of two or three channels to as many rows.
  void (*split)(const uint8_t* pixels, int channels, size_t count, uint8_t* rows, ptrdiff_t distance);

  // In place, on three rows that lie `distance` apart. `count` is rounded up to kStripRows.
  void (*to_rgb)(const RgbFromYuv& gains, size_t count, uint8_t* rows, size_t distance);
  void (*to_yuv)(const YuvFromRgb& gains, size_t count, uint8_t* rows, size_t distance);
};

extern const StripKernels kPortableStrips;
extern const StripKernels kAvx2Strips;
extern const StripKernels kNeonStrips;

}  // namespace camwarp::cpu
