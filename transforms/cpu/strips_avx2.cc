// Also serves AVX-512.

#include <immintrin.h>

#include "transforms/cpu/strip_loops.h"

namespace camwarp::cpu {
namespace {

struct Avx2Vectors {
  using Bytes = uint8_t __attribute__((vector_size(32)));
  using Words = int16_t __attribute__((vector_size(32)));
  using Ints = int32_t __attribute__((vector_size(32)));

  template <int kHalf>
  static Bytes zip(Bytes a, Bytes b) {
    return Bytes(kHalf == 0 ? _mm256_unpacklo_epi8(__m256i(a), __m256i(b))
                            : _mm256_unpackhi_epi8(__m256i(a), __m256i(b)));
  }
  template <int kHalf>
  static Words zip(Words a, Words b) {
    return Words(kHalf == 0 ? _mm256_unpacklo_epi16(__m256i(a), __m256i(b))
                            : _mm256_unpackhi_epi16(__m256i(a), __m256i(b)));
  }
  static Words dot(Bytes pairs, Bytes weights) { return Words(_mm256_maddubs_epi16(__m256i(pairs), __m256i(weights))); }
  static Words signed_dot(Bytes pairs, Bytes digits) { return dot(pairs, digits); }
  static Ints dot(Words pairs, Words weights) { return Ints(_mm256_madd_epi16(__m256i(pairs), __m256i(weights))); }
  static Words high_product(Words a, Words b) { return Words(_mm256_mulhi_epi16(__m256i(a), __m256i(b))); }
  static Words narrow(Ints a, Ints b) { return Words(_mm256_packs_epi32(__m256i(a), __m256i(b))); }
  static Bytes narrow(Words a, Words b) { return Bytes(_mm256_packus_epi16(__m256i(a), __m256i(b))); }

  static Bytes shuffle(Bytes bytes, Bytes places) {
    return Bytes(_mm256_shuffle_epi8(__m256i(bytes), __m256i(places)));
  }
  static Ints pair_sums(Ints a, Ints b) {
    constexpr int kEven = _MM_SHUFFLE(2, 0, 2, 0), kOdd = _MM_SHUFFLE(3, 1, 3, 1);
    return Ints(_mm256_shuffle_ps(__m256(a), __m256(b), kEven)) + Ints(_mm256_shuffle_ps(__m256(a), __m256(b), kOdd));
  }
  static Words rounded_32nd(Words words) { return Words(_mm256_mulhrs_epi16(__m256i(words), _mm256_set1_epi16(1024))); }

  static Bytes repeated(const Slots* slots) { return Bytes(_mm256_broadcastsi128_si256(load<__m128i>(slots))); }
  static Bytes load_windows(const uint8_t* row, const uint32_t* offsets) {
    return Bytes(_mm256_inserti128_si256(_mm256_castsi128_si256(load<__m128i>(row + offsets[0])),
                                         load<__m128i>(row + offsets[1]), 1));
  }
  static Bytes load_rows(const uint8_t* const* row, size_t x) {
    return Bytes(
        _mm256_inserti128_si256(_mm256_castsi128_si256(load<__m128i>(row[0] + x)), load<__m128i>(row[16] + x), 1));
  }
  static void store_rows(uint8_t* row, size_t pitch, Bytes bytes) {
    store(row, _mm256_castsi256_si128(__m256i(bytes)));
    store(row + 16 * pitch, _mm256_extracti128_si256(__m256i(bytes), 1));
  }
};

}  // namespace

constexpr StripKernels kAvx2Strips = StripLoops<Avx2Vectors>::kernels();

}  // namespace camwarp::cpu
