// Two octets a vector, one in each 128-bit half, since vpshufb does not cross halves.

#include <immintrin.h>

#include "transforms/cpu/kernel_loops.h"

namespace camwarp::cpu {
namespace {

inline __m256i words(int value) { return _mm256_set1_epi16(static_cast<int16_t>(value)); }
inline __m256i bytes(int value) { return _mm256_set1_epi8(static_cast<int8_t>(value)); }

// One vpmullw. Shown the factor, the compiler would use up to three shifts and adds.
inline __m256i times(__m256i value, int factor) {
  __m256i hidden = words(factor);
  asm("" : "+x"(hidden));
  return _mm256_mullo_epi16(value, hidden);
}

struct Avx2 {
  static constexpr int kOctets = 2;

  // For each sample, its left and right tap.
  struct Pairs {
    __m256i upper, lower;
  };

  template <int kLoading>
  static __m256i load_windows(const BatchArgs& batch, int window, bool is_lower) {
    const uint32_t* offsets = batch.offsets;
    const auto first = __m128i(load_window<kLoading>(batch, offsets, window, is_lower));
    const auto second = __m128i(load_window<kLoading>(batch, offsets + kLoadings[kLoading].offsets, window, is_lower));
    return _mm256_inserti128_si256(_mm256_castsi128_si256(first), second, 1);
  }

  // Keeps the places that lie in `window` and sets the sign bit of the others, for which vpshufb gives 0.
  template <int kWindows>
  static __m256i places_in(int window, __m256i places) {
    constexpr int kLastWindowWithoutSign = 128 - kWindowBytes;
    if (kWindows == 1) return places;
    if (window == 0) return _mm256_add_epi8(places, bytes(kLastWindowWithoutSign));
    const __m256i from_window = _mm256_sub_epi8(places, bytes(window * kWindowBytes));
    return window == kWindows - 1 ? from_window : _mm256_adds_epu8(from_window, bytes(kLastWindowWithoutSign));
  }

  template <int kLoading, int kChannels>
  static void pick_pairs(const BatchArgs& batch, __m256i taps, Pairs* channels) {
    constexpr int kWindows = kLoadings[kLoading].windows;
    const __m256i left = times(_mm256_and_si256(taps, words(kPlaceMask)), 0x0101);
    const __m256i places = _mm256_add_epi8(left, words(batch.step << 8));
#pragma GCC unroll 4
    for (int window = 0; window < kWindows; ++window) {
      const __m256i upper = load_windows<kLoading>(batch, window, false);
      const __m256i lower = load_windows<kLoading>(batch, window, true);
      __m256i picks = places_in<kWindows>(window, places);
      for (int c = 0; c < kChannels; ++c) {
        channels[c].upper |= _mm256_shuffle_epi8(upper, picks);
        channels[c].lower |= _mm256_shuffle_epi8(lower, picks);
        // Only in a wide window can the next channel lie in another half.
        picks = kLoading == kWide ? places_in<kWindows>(window, _mm256_add_epi8(places, bytes((c + 1) * batch.gap)))
                                  : _mm256_adds_epu8(picks, bytes(batch.gap));
      }
    }
  }

  // With rows h0 and h1 blended by p, the sum over 16, rounded down, is h0 + h1 + (h1 - h0)(q - 16) / 16: all in 16
  // bits.
  static __m256i blend(Pairs pairs, __m256i doubled_weights, __m256i q_less_16) {
    const __m256i upper = _mm256_maddubs_epi16(pairs.upper, doubled_weights);
    const __m256i lower = _mm256_maddubs_epi16(pairs.lower, doubled_weights);
    const __m256i slope = _mm256_mulhi_epi16(_mm256_sub_epi16(lower, upper), q_less_16);
    return _mm256_mulhrs_epi16(_mm256_add_epi16(_mm256_avg_epu16(upper, lower), slope), words(512));
  }

  template <int kChannels>
  struct Picked {
    Pairs channels[kChannels];
    __m256i weights, q_less_16;
  };

  template <int kLoading, int kChannels>
  static Picked<kChannels> pick(const BatchArgs& batch) {
    const auto taps = load<__m256i>(batch.taps);
    Picked<kChannels> picked = {};
    pick_pairs<kLoading, kChannels>(batch, taps, picked.channels);
    // 64 + 510p is the bytes 64 - 2p and 2p.
    const __m256i p = _mm256_and_si256(_mm256_srli_epi16(taps, kPShift), words(kFractionMask));
    picked.weights = _mm256_add_epi16(times(p, 510), words(64));
    picked.q_less_16 = _mm256_and_si256(taps, words(kQMask));
    return picked;
  }

  template <int kChannels>
  static void finish(const Picked<kChannels>& picked, const BatchArgs& batch) {
    const auto& [channels, weights, q_less_16] = picked;
    const uint32_t destinations[] = {batch.destinations[0], batch.destinations[1]};
    for (int c = 0; c < kChannels; c += 2) {
      const bool has_next = c + 1 < kChannels;
      const __m256i first = blend(channels[c], weights, q_less_16);
      const __m256i out = _mm256_packus_epi16(first, has_next ? blend(channels[c + 1], weights, q_less_16) : first);
      const __m128i halves[] = {_mm256_castsi256_si128(out), _mm256_extracti128_si256(out, 1)};
      for (int octet = 0; octet < kOctets; ++octet) {
        _mm_storel_epi64(reinterpret_cast<__m128i*>(batch.out[c] + destinations[octet]), halves[octet]);
        if (has_next) {
          _mm_storeh_pi(reinterpret_cast<__m64*>(batch.out[c + 1] + destinations[octet]), __m128(halves[octet]));
        }
      }
    }
  }
};

}  // namespace

constexpr Kernels kAvx2Kernels = kernels_for<Avx2>("avx2", kAvx2Strips);

}  // namespace camwarp::cpu
