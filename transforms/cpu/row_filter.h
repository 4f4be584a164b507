#pragma once

// Plans and runs a filter that reads source rows as they lie. See row_filter_kernels.h.

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "transforms/cpu/plans.h"

namespace camwarp::cpu {

// How far ahead a filter's source is asked for.
inline constexpr int kOutputRowsAhead = 2;

// Makes a row of one, two or three channels that lie in one plane.
class RowFilter {
 public:
  // What a slot holds: two bytes of the source row, or -1 for none, and their weights as the kind of filter has them.
  struct Slot {
    std::array<int32_t, 2> bytes;
    std::array<uint8_t, 2> weights;
  };

  // What the output reads of a row.
  struct Columns {
    RowFilterKind kind;
    int plane, channels;
    int slots;              // For each sample.
    std::vector<Slot> all;  // By pixel, channel and slot.
    Size taps = {1, 1};     // Across and down: they share kBlendWeightSum evenly.
  };

  RowFilter(const Columns& columns, const PlanInputs& inputs, ScratchLayout& scratch);

  // For TapRows. A row that is shorter than a window is first copied to its own `place`, below 2 * taps.height.
  const uint8_t* row(const uint8_t* frame, int y, int place, const Workspace& work) const;

  // Writes the row of pixels, and may overrun it by a block. `rows` has one entry for each row of taps.
  void filter(const TapRows* rows, int rows_ahead, uint8_t* out) const;
  // The same into a row for each channel, which it may overrun by a block.
  void run(const TapRows* rows, int rows_ahead, const Rows& out, const Workspace& work) const;

  size_t bytes() const { return bytes_in(offsets_, places_, weights_, shares_); }

 private:
  // Each sample owns `slots` slots in every step, and fills `used` of them.
  struct Packing {
    int slots, used, steps;
  };

  bool try_packing(const Columns& columns, Packing packing);
  bool try_one_slot(const Columns& columns, int steps);
  void clear_windows(size_t samples, Packing packing);
  int last_start() const { return std::max(row_bytes_ - kWindowBytes, 0); }
  void share_weights(const Columns& columns, Packing packing);

  const StripKernels& kernels_;
  const PlaneLayout plane_;
  const int row_bytes_, channels_;
  RowFilterArgs args_{};
  std::vector<uint32_t> offsets_;
  std::vector<Slots> places_, weights_, shares_;
  size_t pixels_, short_rows_;  // In scratch memory.
};

}  // namespace camwarp::cpu
