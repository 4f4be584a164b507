#pragma once

// Four groups a vector; VBMI's byte permutes reach across all their windows. Include the intrinsics first: the real
// ones in the product, or an emulation of them in tests on CPUs without AVX-512.

#include "transforms/cpu/kernel_loops.h"

namespace camwarp::cpu {
namespace {

struct Avx512 {
  static constexpr int kGroups = 4;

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

  // Where each group's bytes start in what pick() permutes, when groups lie `distance` apart.
  static __m512i group_starts(int distance) {
    return join([&](int group) { return _mm_set1_epi8(static_cast<int8_t>(group * distance & 127)); });
  }

  // For each channel and sample, the left and right tap in `row`.
  template <int kWindows, bool kInterleaved>
  static void pick(const uint8_t* row, const uint32_t* offsets, __m512i places, __m512i* channels) {
    const auto windows_from = [&](int first) {
      return join < kWindows == 3 ? 3 : 4 > ([&](int i) { return load<__m128i>(row + offsets[first + i]); });
    };
    const auto for_each_channel = [&](auto permute) {
      channels[0] = permute(places);
      if (kInterleaved) channels[1] = permute(_mm512_add_epi8(places, words(0x0101)));
    };
    if constexpr (kWindows == kGathered && !kInterleaved) {
      channels[0] = join([&](int group) { return __m128i(gather<uint16_t>(row, offsets + group * kGathered)); });
    } else if constexpr (kWindows == kGathered) {
      const __m512i low = join([&](int i) { return __m128i(gather<uint32_t>(row, offsets + 4 * i)); });
      const __m512i high = join([&](int i) { return __m128i(gather<uint32_t>(row, offsets + 16 + 4 * i)); });
      for_each_channel([&](__m512i picks) { return _mm512_permutex2var_epi8(low, picks, high); });
    } else if constexpr (kWindows == 1) {
      const __m512i all = windows_from(0);
      for_each_channel([&](__m512i picks) { return _mm512_shuffle_epi8(all, picks); });
    } else if constexpr (kWindows == kWide) {
      const auto two_from = [&](int first) {
        return _mm512_maskz_inserti64x4(0xFF, _mm512_castsi256_si512(load<__m256i>(row + offsets[first])),
                                        load<__m256i>(row + offsets[first + 1]), 1);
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

  template <int kWindows, bool kInterleaved>
  static __m512i places_of(__m512i taps) {
    if constexpr (kWindows == kGathered) {
      const __m128i even = _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
      return _mm512_add_epi8(join([&](int) { return even; }), group_starts(32));
    } else {
      const __m512i left = _mm512_mullo_epi16(_mm512_and_si512(taps, words(63)), words(0x0101));
      const __m512i starts = group_starts((kWindows == 3 ? 4 : kWindows == kWide ? 2 : kWindows) * kWindowBytes);
      return _mm512_add_epi8(left, _mm512_add_epi8(starts, words(kInterleaved ? 0x0200 : 0x0100)));
    }
  }

  // The arithmetic is explained in kernels_avx2.cc.
  template <int kWindows, bool kInterleaved>
  static void sample(const RunArgs& run) {
    const __m512i taps = _mm512_loadu_si512(run.taps), places = places_of<kWindows, kInterleaved>(taps);
    __m512i upper_pairs[2], lower_pairs[2];
    pick<kWindows, kInterleaved>(run.frame, run.offsets, places, upper_pairs);
    pick<kWindows, kInterleaved>(run.frame + run.row_step, run.offsets, places, lower_pairs);

    const __m512i p = _mm512_and_si512(_mm512_srli_epi16(taps, 6), words(31));
    const __m512i weights = _mm512_add_epi16(_mm512_mullo_epi16(p, words(510)), words(64));
    const __m512i q_less_16 = _mm512_and_si512(taps, words(0xF800));
    const uint32_t first = run.destinations[0];
    const __m128i in_a_row = _mm_add_epi32(_mm_set1_epi32(static_cast<int>(first)), _mm_setr_epi32(0, 8, 16, 24));
    const bool side_by_side = _mm_movemask_epi8(_mm_cmpeq_epi32(load<__m128i>(run.destinations), in_a_row)) == 0xFFFF;
    for (int c = 0; c < (kInterleaved ? 2 : 1); ++c) {
      const __m512i upper = _mm512_maddubs_epi16(upper_pairs[c], weights);
      const __m512i lower = _mm512_maddubs_epi16(lower_pairs[c], weights);
      const __m512i slope = _mm512_mulhi_epi16(_mm512_sub_epi16(lower, upper), q_less_16);
      const __m512i values = _mm512_mulhrs_epi16(_mm512_add_epi16(_mm512_avg_epu16(upper, lower), slope), words(512));
      uint8_t* out = c == 0 ? run.out : run.second_out;
      if (side_by_side) {
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + first), _mm512_maskz_cvtepi16_epi8(~0U, values));
        continue;
      }
      uint8_t packed[64];
      _mm512_storeu_si512(packed, _mm512_packus_epi16(values, values));
      for (int group = 0; group < kGroups; ++group) {
        std::memcpy(out + run.destinations[group], packed + 16 * group, kGroupSamples);
      }
    }
  }
};

}  // namespace
}  // namespace camwarp::cpu
