// One group a vector: its eight left taps in the low half and its right taps in the high half. `tbl` reaches across up
// to four windows.

#include <arm_neon.h>

#include "transforms/cpu/kernel_loops.h"

namespace camwarp::cpu {
namespace {

struct Neon {
  // Two a step, so that their taps are unpacked together.
  static constexpr int kGroups = 2;

  // For each channel, the left and right taps of one group in `row`.
  template <int kWindows, bool kInterleaved>
  static void pick(const uint8_t* row, const uint32_t* offsets, uint8x16_t places, uint8x16_t* channels) {
    if constexpr (kWindows == kGathered && !kInterleaved) {
      const auto pairs = uint8x16_t(gather<uint16_t>(row, offsets));
      channels[0] = vqtbl1q_u8(pairs, uint8x16_t{0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15});
    } else if constexpr (kWindows == kGathered) {
      const uint8x16x2_t quads = {uint8x16_t(gather<uint32_t>(row, offsets)),
                                  uint8x16_t(gather<uint32_t>(row, offsets + 4))};
      const uint8x16_t first = {0, 4, 8, 12, 16, 20, 24, 28, 2, 6, 10, 14, 18, 22, 26, 30};
      channels[0] = vqtbl2q_u8(quads, first);
      channels[1] = vqtbl2q_u8(quads, first + 1);
    } else {
      const auto window = [&](int i) { return vld1q_u8(row + offsets[i]); };
      for (uint8_t c = 0; c < uint8_t{kInterleaved ? 2 : 1}; ++c) {
        if constexpr (kWindows == 1) {
          channels[c] = vqtbl1q_u8(window(0), places + c);
        } else if constexpr (kWindows == kWide) {
          channels[c] = vqtbl2q_u8(vld1q_u8_x2(row + offsets[0]), places + c);
        } else {
          // Lookups in three or four registers are slow on Cortex cores; `tbl` gives 0 for a place outside its table.
          channels[c] = vqtbl2q_u8({window(0), window(1)}, places + c);
          if constexpr (kWindows == 3) channels[c] |= vqtbl1q_u8(window(2), places + c - 32);
          if constexpr (kWindows == 4) channels[c] |= vqtbl2q_u8({window(2), window(3)}, places + c - 32);
        }
      }
    }
  }

  static int16x8_t blend_row(uint8x16_t taps, uint8x16_t weights) {
    return int16x8_t(vmlal_high_u8(vmull_u8(vget_low_u8(taps), vget_low_u8(weights)), taps, weights));
  }

  // The group's half of `left`, then its half of `right`.
  static uint8x16_t halves(int group, uint8x16_t left, uint8x16_t right) {
    return uint8x16_t(group == 0 ? vzip1q_u64(uint64x2_t(left), uint64x2_t(right))
                                 : vzip2q_u64(uint64x2_t(left), uint64x2_t(right)));
  }

  // With rows h0 and h1 blended by p, the sum over 16, rounded down, is h0 + h1 + (h1 - h0)(q - 16) / 16.
  template <int kWindows, bool kInterleaved>
  static void sample(const RunArgs& run) {
    const uint16x8_t taps[kGroups] = {vld1q_u16(run.taps[0].sample), vld1q_u16(run.taps[1].sample)};
    const uint8x16_t left = vuzp1q_u8(uint8x16_t(taps[0]), uint8x16_t(taps[1])) & 63;
    const uint8x16_t p = vshrn_high_n_u16(vshrn_n_u16(taps[0], 6), taps[1], 6) & 31;
    uint8x8_t values[kGroups][2];
#pragma GCC unroll 2
    for (int group = 0; group < kGroups; ++group) {
      const uint8x16_t places = halves(group, left, left + vdupq_n_u8(kInterleaved ? 2 : 1)),
                       weights = halves(group, 32 - p, p);
      uint8x16_t upper_taps[2], lower_taps[2];
      const uint32_t* offsets = run.offsets + group * offsets_per_group(kWindows);
      pick<kWindows, kInterleaved>(run.frame, offsets, places, upper_taps);
      pick<kWindows, kInterleaved>(run.frame + run.row_step, offsets, places, lower_taps);
      for (int c = 0; c < (kInterleaved ? 2 : 1); ++c) {
        const int16x8_t upper = blend_row(upper_taps[c], weights), lower = blend_row(lower_taps[c], weights);
        const int16x8_t slope = vqdmulhq_s16(lower - upper, int16x8_t(taps[group] & 0xF800));
        values[group][c] = vrshrn_n_u16(uint16x8_t(upper + lower + slope), 6);
      }
    }
    for (int group = 0; group < kGroups; ++group) {
      const uint32_t destination = run.destinations[group];
      vst1_u8(run.out + destination, values[group][0]);
      if (kInterleaved) vst1_u8(run.second_out + destination, values[group][1]);
    }
  }
};

}  // namespace

constexpr Kernels kNeonKernels = kernels_for<Neon>("neon");

}  // namespace camwarp::cpu
