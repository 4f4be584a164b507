// Two groups a vector, one in each 128-bit half, since vpshufb does not cross halves.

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
  static constexpr int kGroups = 2;

  // For each sample, its left and right tap.
  struct Pairs {
    __m256i upper, lower;
  };

  static __m256i load_windows(const uint8_t* row, uint32_t first, uint32_t second) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load<__m128i>(row + first)), load<__m128i>(row + second), 1);
  }

  // Keeps the places that lie in `window` and sets the sign bit of the others, for which vpshufb gives 0.
  template <int kWindows>
  static __m256i places_in(int window, __m256i places) {
    if (kWindows == 1) return places;
    if (window == 0) return _mm256_add_epi8(places, bytes(0x70));
    const __m256i from_window = _mm256_sub_epi8(places, bytes(window * kWindowBytes));
    return window == kWindows - 1 ? from_window : _mm256_adds_epu8(from_window, bytes(0x70));
  }

  template <int kWindows, bool kInterleaved>
  static void pick_from_windows(const RunArgs& run, __m256i taps, Pairs* channels) {
    const __m256i left = times(_mm256_and_si256(taps, words(63)), 0x0101);
    const __m256i places = _mm256_add_epi8(left, words(kInterleaved ? 0x0200 : 0x0100));
    constexpr bool kIsWide = kWindows == kWide;
    constexpr int kLoads = kIsWide ? 2 : kWindows;
    for (int window = 0; window < kLoads; ++window) {
      const uint32_t* offsets = run.offsets + (kIsWide ? 0 : window);
      const uint32_t first = offsets[0], second = offsets[offsets_per_group(kWindows)];
      const uint8_t* row = run.frame + (kIsWide ? window * kWindowBytes : 0);
      const __m256i upper = load_windows(row, first, second), lower = load_windows(row + run.row_step, first, second);
      __m256i picks = places_in<kLoads>(window, places);
      for (int c = 0; c < (kInterleaved ? 2 : 1); ++c) {
        channels[c].upper |= _mm256_shuffle_epi8(upper, picks);
        channels[c].lower |= _mm256_shuffle_epi8(lower, picks);
        // Only in a wide window can the second channel lie in another half than the first.
        picks =
            kIsWide ? places_in<kLoads>(window, _mm256_add_epi8(places, bytes(1))) : _mm256_adds_epu8(picks, bytes(1));
      }
    }
  }

  template <typename Piece>
  static __m256i gather_groups(const uint8_t* row, const uint32_t* offsets) {
    return _mm256_set_m128i(__m128i(gather<Piece>(row, offsets + kGathered)), __m128i(gather<Piece>(row, offsets)));
  }

  template <bool kInterleaved>
  static void gather_row(const uint8_t* row, const uint32_t* offsets, __m256i& first, __m256i& second) {
    if constexpr (kInterleaved) {
      const __m256i sort =
          _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15));
      const __m256i early = _mm256_shuffle_epi8(gather_groups<uint32_t>(row, offsets), sort);
      const __m256i late = _mm256_shuffle_epi8(gather_groups<uint32_t>(row, offsets + 4), sort);
      first = _mm256_unpacklo_epi64(early, late);
      second = _mm256_unpackhi_epi64(early, late);
    } else {
      first = gather_groups<uint16_t>(row, offsets);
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

  template <bool kInterleaved>
  static void store(const RunArgs& run, uint32_t destination, __m128i both_channels) {
    _mm_storel_epi64(reinterpret_cast<__m128i*>(run.out + destination), both_channels);
    if (kInterleaved) _mm_storeh_pi(reinterpret_cast<__m64*>(run.second_out + destination), __m128(both_channels));
  }

  template <int kWindows, bool kInterleaved>
  static void sample(const RunArgs& run) {
    const auto taps = load<__m256i>(run.taps);
    Pairs channels[2] = {};
    if constexpr (kWindows == kGathered) {
      gather_row<kInterleaved>(run.frame, run.offsets, channels[0].upper, channels[1].upper);
      gather_row<kInterleaved>(run.frame + run.row_step, run.offsets, channels[0].lower, channels[1].lower);
    } else {
      pick_from_windows<kWindows, kInterleaved>(run, taps, channels);
    }
    // 64 + 510p is the bytes 64 - 2p and 2p.
    const __m256i p = _mm256_and_si256(_mm256_srli_epi16(taps, 6), words(31));
    const __m256i weights = _mm256_add_epi16(times(p, 510), words(64));
    const __m256i q_less_16 = _mm256_and_si256(taps, words(0xF800));
    const __m256i first = blend(channels[0], weights, q_less_16);
    const __m256i out = _mm256_packus_epi16(first, kInterleaved ? blend(channels[1], weights, q_less_16) : first);
    const uint32_t low_destination = run.destinations[0], high_destination = run.destinations[1];
    store<kInterleaved>(run, low_destination, _mm256_castsi256_si128(out));
    store<kInterleaved>(run, high_destination, _mm256_extracti128_si256(out, 1));
  }
};

// The compiler finds neither vpmaddwd nor the saturating packs in rows_to_rgb().
void rows_to_rgb_avx2(const RgbFromYuv& k, bool bgr, size_t count, uint8_t* y, uint8_t* u, uint8_t* v) {
  const auto pair = [](int low, int high) { return _mm256_unpacklo_epi16(words(low), words(high)); };
  const __m256i luma_gains = pair(k.y_gain, 1 << (RgbFromYuv::kShift - 1)), y_black = words(k.y_black);
  const __m256i red = pair(0, k.r_from_v), blue = pair(k.b_from_u, 0);
  const __m256i chroma_gains[3] = {bgr ? blue : red, pair(k.g_from_u, k.g_from_v), bgr ? red : blue};
  uint8_t* const rows[3] = {y, u, v};
  size_t i = 0;
  for (; i + 32 <= count; i += 32) {
    const auto all_y = load<__m256i>(y + i), all_u = load<__m256i>(u + i), all_v = load<__m256i>(v + i);
    __m256i halves[3][2];
    for (int half = 0; half < 2; ++half) {
      const auto widen = [half](__m256i row, __m256i zero_level) {
        return _mm256_sub_epi16(half == 0 ? _mm256_unpacklo_epi8(row, __m256i{}) : _mm256_unpackhi_epi8(row, __m256i{}),
                                zero_level);
      };
      const __m256i luma = widen(all_y, y_black), cb = widen(all_u, words(128)), cr = widen(all_v, words(128));
      const __m256i low_luma = _mm256_madd_epi16(_mm256_unpacklo_epi16(luma, words(1)), luma_gains);
      const __m256i high_luma = _mm256_madd_epi16(_mm256_unpackhi_epi16(luma, words(1)), luma_gains);
      for (int c = 0; c < 3; ++c) {
        const __m256i low =
            _mm256_add_epi32(low_luma, _mm256_madd_epi16(_mm256_unpacklo_epi16(cb, cr), chroma_gains[c]));
        const __m256i high =
            _mm256_add_epi32(high_luma, _mm256_madd_epi16(_mm256_unpackhi_epi16(cb, cr), chroma_gains[c]));
        halves[c][half] =
            _mm256_packs_epi32(_mm256_srai_epi32(low, RgbFromYuv::kShift), _mm256_srai_epi32(high, RgbFromYuv::kShift));
      }
    }
    for (int c = 0; c < 3; ++c) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(rows[c] + i), _mm256_packus_epi16(halves[c][0], halves[c][1]));
    }
  }
  rows_to_rgb(k, bgr, count - i, y + i, u + i, v + i);
}

}  // namespace

constexpr Kernels kAvx2Kernels = kernels_for<Avx2>("avx2", rows_to_rgb_avx2);

}  // namespace camwarp::cpu
