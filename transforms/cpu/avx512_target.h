#pragma once

// Four octets a vector; VBMI's byte permutes reach across all their windows. Include the intrinsics first: the real
// ones in the product, or an emulation of them in tests on CPUs without AVX-512.

#include "transforms/cpu/kernel_loops.h"

namespace camwarp::cpu {
namespace {

struct Avx512 {
  static constexpr int kOctets = 4;

  static __m512i words(int value) { return _mm512_set1_epi16(static_cast<int16_t>(value)); }

  // `quarter(i)` gives bytes 16i to 16i + 15; only the first kUsed are asked for.
  template <int kUsed = 4, typename Quarter>
  static __m512i join(Quarter quarter) {
    __m512i all = _mm512_inserti32x4(_mm512_setzero_si512(), quarter(0), 0);
    all = _mm512_inserti32x4(all, quarter(1), 1);
    all = _mm512_inserti32x4(all, quarter(2), 2);
    if constexpr (kUsed == 4) all = _mm512_inserti32x4(all, quarter(3), 3);
    return all;
  }

  // Where each octet's bytes start in what pick() permutes, when octets lie `distance` apart.
  static __m512i octet_starts(int distance) {
    return join([&](int octet) { return _mm_set1_epi8(static_cast<int8_t>(octet * distance & 127)); });
  }

  // For each channel and sample, the left and right tap in one row.
  template <int kLoading, int kChannels>
  static void pick_pairs(const BatchArgs& batch, bool is_lower, __m512i places, __m512i* channels) {
    constexpr int kWindows = kLoadings[kLoading].windows;
    // Windows are counted through all four octets.
    const auto windows_from = [&](int first) {
      return join<(kWindows == 3 ? 3 : 4)>([&](int i) {
        const uint32_t* offsets = batch.offsets + (first + i) / kWindows * kLoadings[kLoading].offsets;
        return __m128i(load_window<kLoading>(batch, offsets, (first + i) % kWindows, is_lower));
      });
    };
    const auto for_each_channel = [&](auto permute) {
      for (int c = 0; c < kChannels; ++c) channels[c] = permute(_mm512_add_epi8(places, words(c * batch.gap * 0x0101)));
    };
    if constexpr (kWindows == 1) {
      const __m512i all = windows_from(0);
      for_each_channel([&](__m512i picks) { return _mm512_shuffle_epi8(all, picks); });
    } else if constexpr (kLoading == kWide) {
      const uint8_t* row = batch.frame + is_lower * batch.row_step;
      const auto two_from = [&](int first) {
        return _mm512_maskz_inserti64x4(0xFF, _mm512_castsi256_si512(load<__m256i>(row + batch.offsets[first])),
                                        load<__m256i>(row + batch.offsets[first + 1]), 1);
      };
      const __m512i low = two_from(0), high = two_from(2);
      for_each_channel([&](__m512i picks) { return _mm512_permutex2var_epi8(low, picks, high); });
    } else if constexpr (kWindows == 2) {
      const __m512i low = windows_from(0), high = windows_from(4);
      for_each_channel([&](__m512i picks) { return _mm512_permutex2var_epi8(low, picks, high); });
    } else {
      const __m512i a = windows_from(0), b = windows_from(kWindows);
      const __m512i c = windows_from(2 * kWindows), d = windows_from(3 * kWindows);
      for_each_channel([&](__m512i picks) {
        return _mm512_mask_blend_epi64(0xF0, _mm512_permutex2var_epi8(a, picks, b),
                                       _mm512_permutex2var_epi8(c, picks, d));
      });
    }
  }

  template <int kChannels>
  struct Picked {
    __m512i upper_pairs[kChannels], lower_pairs[kChannels], taps;
  };

  template <int kLoading, int kChannels>
  static Picked<kChannels> pick(const BatchArgs& batch) {
    constexpr int kWindows = kLoadings[kLoading].windows;
    const __m512i taps = _mm512_loadu_si512(batch.taps);
    const __m512i left = _mm512_mullo_epi16(_mm512_and_si512(taps, words(kPlaceMask)), words(0x0101));
    const __m512i starts = octet_starts((kWindows == 3 ? 4 : kWindows) * kWindowBytes);
    const __m512i places = _mm512_add_epi8(left, _mm512_add_epi8(starts, words(batch.step << 8)));
    Picked<kChannels> picked = {.taps = taps};
    pick_pairs<kLoading, kChannels>(batch, false, places, picked.upper_pairs);
    pick_pairs<kLoading, kChannels>(batch, true, places, picked.lower_pairs);
    return picked;
  }

  // The arithmetic is explained in kernels_avx2.cc.
  template <int kChannels>
  static void finish(const Picked<kChannels>& picked, const BatchArgs& batch) {
    const auto& [upper_pairs, lower_pairs, taps] = picked;
    const __m512i p = _mm512_and_si512(_mm512_srli_epi16(taps, kPShift), words(kFractionMask));
    const __m512i weights = _mm512_add_epi16(_mm512_mullo_epi16(p, words(510)), words(64));
    const __m512i q_less_16 = _mm512_and_si512(taps, words(kQMask));
    const uint32_t first = batch.destinations[0];
    const __m128i in_a_row = _mm_add_epi32(_mm_set1_epi32(static_cast<int>(first)), _mm_setr_epi32(0, 8, 16, 24));
    const bool side_by_side = _mm_movemask_epi8(_mm_cmpeq_epi32(load<__m128i>(batch.destinations), in_a_row)) == 0xFFFF;
    for (int c = 0; c < kChannels; ++c) {
      const __m512i upper = _mm512_maddubs_epi16(upper_pairs[c], weights);
      const __m512i lower = _mm512_maddubs_epi16(lower_pairs[c], weights);
      const __m512i slope = _mm512_mulhi_epi16(_mm512_sub_epi16(lower, upper), q_less_16);
      const __m512i values = _mm512_mulhrs_epi16(_mm512_add_epi16(_mm512_avg_epu16(upper, lower), slope), words(512));
      uint8_t* out = batch.out[c];
      if (side_by_side) {
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + first), _mm512_maskz_cvtepi16_epi8(~0U, values));
        continue;
      }
      uint8_t packed[64];
      _mm512_storeu_si512(packed, _mm512_packus_epi16(values, values));
      for (int octet = 0; octet < kOctets; ++octet) {
        std::memcpy(out + batch.destinations[octet], packed + 16 * octet, kOctet);
      }
    }
  }
};

}  // namespace
}  // namespace camwarp::cpu
