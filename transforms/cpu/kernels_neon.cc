// One octet a vector: its eight left taps in the low half and its right taps in the high half. `tbl` reaches across up
// to four windows.

#include <arm_neon.h>

#include "transforms/cpu/kernel_loops.h"

namespace camwarp::cpu {
namespace {

struct Neon {
  // Two a step, so that their taps are unpacked together.
  static constexpr int kOctets = 2;

  // For each channel, the left and right taps of one octet in one row.
  template <int kLoading, int kChannels>
  static void pick_row(const BatchArgs& batch, const uint32_t* offsets, bool is_lower, uint8x16_t places,
                       uint8x16_t* channels) {
    constexpr int kWindows = kLoadings[kLoading].windows;
    const auto window = [&](int i) { return uint8x16_t(load_window<kLoading>(batch, offsets, i, is_lower)); };
#pragma GCC unroll 3
    for (int c = 0; c < kChannels; ++c, places += static_cast<uint8_t>(batch.gap)) {
      if constexpr (kWindows == 1) {
        channels[c] = vqtbl1q_u8(window(0), places);
      } else if constexpr (kLoading == kWide) {
        channels[c] = vqtbl2q_u8(vld1q_u8_x2(batch.frame + is_lower * batch.row_step + offsets[0]), places);
      } else {
        // Lookups in three or four registers are slow on Cortex cores; `tbl` gives 0 for a place outside its table.
        channels[c] = vqtbl2q_u8({window(0), window(1)}, places);
        if constexpr (kWindows == 3) channels[c] |= vqtbl1q_u8(window(2), places - 32);
        if constexpr (kWindows == 4) channels[c] |= vqtbl2q_u8({window(2), window(3)}, places - 32);
      }
    }
  }

  static int16x8_t blend_row(uint8x16_t taps, uint8x16_t weights) {
    return int16x8_t(vmlal_high_u8(vmull_u8(vget_low_u8(taps), vget_low_u8(weights)), taps, weights));
  }

  // The octet's half of `left`, then its half of `right`.
  static uint8x16_t halves(int octet, uint8x16_t left, uint8x16_t right) {
    return uint8x16_t(octet == 0 ? vzip1q_u64(uint64x2_t(left), uint64x2_t(right))
                                 : vzip2q_u64(uint64x2_t(left), uint64x2_t(right)));
  }

  // Each octet's two rows, blended by p.
  template <int kChannels>
  struct Picked {
    int16x8_t upper[kOctets][kChannels], lower[kOctets][kChannels], q_less_16[kOctets];
  };

  template <int kLoading, int kChannels>
  static Picked<kChannels> pick(const BatchArgs& batch) {
    const uint16x8_t taps[kOctets] = {vld1q_u16(batch.taps[0].sample), vld1q_u16(batch.taps[1].sample)};
    const uint8x16_t left = vuzp1q_u8(uint8x16_t(taps[0]), uint8x16_t(taps[1])) & kPlaceMask;
    const uint8x16_t p = vshrn_high_n_u16(vshrn_n_u16(taps[0], kPShift), taps[1], kPShift) & kFractionMask;
    Picked<kChannels> picked;
#pragma GCC unroll 2
    for (int octet = 0; octet < kOctets; ++octet) {
      const uint8x16_t places = halves(octet, left, left + static_cast<uint8_t>(batch.step));
      const uint8x16_t weights = halves(octet, 32 - p, p);
      uint8x16_t upper_taps[kChannels], lower_taps[kChannels];
      const uint32_t* offsets = batch.offsets + octet * kLoadings[kLoading].offsets;
      pick_row<kLoading, kChannels>(batch, offsets, false, places, upper_taps);
      pick_row<kLoading, kChannels>(batch, offsets, true, places, lower_taps);
      for (int c = 0; c < kChannels; ++c) {
        picked.upper[octet][c] = blend_row(upper_taps[c], weights);
        picked.lower[octet][c] = blend_row(lower_taps[c], weights);
      }
      picked.q_less_16[octet] = int16x8_t(taps[octet] & kQMask);
    }
    return picked;
  }

  // With rows h0 and h1 blended by p, the sum over 16, rounded down, is h0 + h1 + (h1 - h0)(q - 16) / 16.
  template <int kChannels>
  static void finish(const Picked<kChannels>& picked, const BatchArgs& batch) {
    const uint32_t destinations[kOctets] = {batch.destinations[0], batch.destinations[1]};
#pragma GCC unroll 2
    for (int octet = 0; octet < kOctets; ++octet) {
      for (int c = 0; c < kChannels; ++c) {
        const int16x8_t upper = picked.upper[octet][c], lower = picked.lower[octet][c];
        const int16x8_t slope = vqdmulhq_s16(lower - upper, picked.q_less_16[octet]);
        vst1_u8(batch.out[c] + destinations[octet], vrshrn_n_u16(uint16x8_t(upper + lower + slope), 6));
      }
    }
  }
};

}  // namespace

constexpr Kernels kNeonKernels = kernels_for<Neon>("neon", kNeonStrips);

}  // namespace camwarp::cpu
