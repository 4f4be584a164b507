// One octet a vector: its eight left taps in the low half and its right taps in the high half. `tbl` reaches across up
// to four windows.

#include <arm_neon.h>

#include "transforms/cpu/kernel_loops.h"

namespace camwarp::cpu {
namespace {

struct Neon {
  // Two a step, so that their taps are unpacked together.
  static constexpr int kOctets = 2;

  // For each channel, the left and right taps of one octet in `row`.
  template <int kLoading, int kChannels>
  static void pick(const uint8_t* row, const uint32_t* offsets, uint8x16_t places, int gap, uint8x16_t* channels) {
    constexpr int kWindows = kLoadings[kLoading].windows;
    const auto window = [&](int i) { return uint8x16_t(load_window<kLoading>(row, offsets, i)); };
#pragma GCC unroll 3
    for (int c = 0; c < kChannels; ++c, places += static_cast<uint8_t>(gap)) {
      if constexpr (kWindows == 1) {
        channels[c] = vqtbl1q_u8(window(0), places);
      } else if constexpr (kLoading == kWide) {
        channels[c] = vqtbl2q_u8(vld1q_u8_x2(row + offsets[0]), places);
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

  // With rows h0 and h1 blended by p, the sum over 16, rounded down, is h0 + h1 + (h1 - h0)(q - 16) / 16.
  template <int kLoading, int kChannels>
  static void sample(const BatchArgs& batch) {
    const uint16x8_t taps[kOctets] = {vld1q_u16(batch.taps[0].sample), vld1q_u16(batch.taps[1].sample)};
    const uint8x16_t left = vuzp1q_u8(uint8x16_t(taps[0]), uint8x16_t(taps[1])) & kPlaceMask;
    const uint8x16_t p = vshrn_high_n_u16(vshrn_n_u16(taps[0], kPShift), taps[1], kPShift) & kFractionMask;
    uint8x8_t values[kOctets][kChannels];
#pragma GCC unroll 2
    for (int octet = 0; octet < kOctets; ++octet) {
      const uint8x16_t places = halves(octet, left, left + static_cast<uint8_t>(batch.step));
      const uint8x16_t weights = halves(octet, 32 - p, p);
      uint8x16_t upper_taps[kChannels], lower_taps[kChannels];
      const uint32_t* offsets = batch.offsets + octet * kLoadings[kLoading].offsets;
      pick<kLoading, kChannels>(batch.frame, offsets, places, batch.gap, upper_taps);
      pick<kLoading, kChannels>(batch.frame + batch.row_step, offsets, places, batch.gap, lower_taps);
      for (int c = 0; c < kChannels; ++c) {
        const int16x8_t upper = blend_row(upper_taps[c], weights), lower = blend_row(lower_taps[c], weights);
        const int16x8_t slope = vqdmulhq_s16(lower - upper, int16x8_t(taps[octet] & kQMask));
        values[octet][c] = vrshrn_n_u16(uint16x8_t(upper + lower + slope), 6);
      }
    }
    for (int octet = 0; octet < kOctets; ++octet) {
      const uint32_t destination = batch.destinations[octet];
      for (int c = 0; c < kChannels; ++c) vst1_u8(batch.out[c] + destination, values[octet][c]);
    }
  }
};

}  // namespace

constexpr Kernels kNeonKernels = kernels_for<Neon>("neon", kNeonStrips);

}  // namespace camwarp::cpu
