#pragma once

// What RowFilter and the SIMD targets agree on.
//
// A filter with few taps reads its source rows as they lie. Each 16-byte window of a row is shuffled into eight slots
// of two bytes; every output sample owns 1, 2, 4 or 8 slots, as few as lets its window hold all their taps. If that is
// not enough for its taps, it takes several steps. A single bilinear read always has one slot, whose bytes may
// come from the windows of several steps.
//
// Windows are listed by round, then by step, then by vector (kRoundVectors), then by half. The two halves of a vector
// work on samples that lie 16 apart, so that narrowing within each half leaves 32 samples in order.

#include <cstddef>
#include <cstdint>

namespace camwarp::cpu {

inline constexpr int kWindowBytes = 16;
inline constexpr int kWindowSlots = 8;
inline constexpr int kRoundVectors = 4, kRoundWindows = 2 * kRoundVectors;
inline constexpr int kMostStepsOfOneSlot = 4;
// Rows are made this many samples at a time.
inline constexpr int kFilterBlock = 64;
// A place for which a shuffle gives 0.
inline constexpr uint8_t kNowhere = 0x80;

enum class RowFilterKind : uint8_t {
  kOneRow,        // A slot is the two pixels of a bilinear read whose q is 0. Its weights are two bytes.
  kTwoRows,       // The same for any q.
  kBox,           // A slot is two taps that are whole pixels. It has no weights.
  kOpenCvLinear,  // A slot is one pixel, widened. Its weight is an int16_t.
};

// One value for each slot of a window.
union alignas(kWindowBytes) Slots {
  uint8_t bytes[kWindowSlots][2];
  int16_t words[kWindowSlots];
};

// The source rows of one row of taps.
struct TapRows {
  const uint8_t *first, *second;
  // For kTwoRows, `first` is the nearer row, and factors[0] is -2048 times the other's share of 32. For kOpenCvLinear
  // they are the rows' weights.
  int16_t factors[2];
};

struct RowFilterArgs {
  RowFilterKind kind;
  int slots, steps;  // For each sample.
  size_t samples;
  const uint32_t* offsets;  // In a row.
  const Slots *places, *weights;

  const TapRows* rows;
  int row_count;
  // By step, and then by row of taps: each slot's share of kBlendWeightSum. For kBox it is 1 for the taps that weigh
  // one more than `box_weight`.
  const Slots* shares;
  int16_t box_weight;
  ptrdiff_t ahead;  // From these rows to those that later work will read.
};

}  // namespace camwarp::cpu
