#pragma once

// Rows of samples to rows of a tensor: plain loops that the compiler vectorises for each target. See kernel_loops.h.

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include <cstring>

#include "transforms/cpu/kernels.h"

namespace camwarp::cpu {
namespace {

#ifdef __FP_FAST_FMAF
constexpr bool kHasFma = true;
#else
constexpr bool kHasFma = false;
#endif

template <DType kType, typename Element>
void write_planar(const uint8_t* __restrict row, size_t count, const Conversion& conversion, void* __restrict target) {
  auto* __restrict out = static_cast<Element*>(target);
  if constexpr (kType == DType::kUint8) {
    std::memcpy(out, row, count);
    return;
  }
  if constexpr (kType == DType::kFloat32 && kHasFma) {
    if (conversion.has_formula) {
      const float center = conversion.center, gain = conversion.gain, low = conversion.gain_low, bias = conversion.bias;
      size_t i = 0;
#ifdef __AVX2__
      // The compiler widens bytes in three steps where one will do.
#pragma GCC unroll 4
      for (; i + 8 <= count; i += 8) {
        const __m256 t = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(row + i))) - center;
        const __m256 rest = _mm256_fmadd_ps(t, _mm256_set1_ps(low), _mm256_set1_ps(bias));
        _mm256_storeu_ps(out + i, _mm256_fmadd_ps(t, _mm256_set1_ps(gain), rest));
      }
#endif
      for (; i < count; ++i) {
        const float t = static_cast<float>(row[i]) - center;
        out[i] = __builtin_fmaf(t, gain, __builtin_fmaf(t, low, bias));
      }
      return;
    }
  }
  for (size_t i = 0; i < count; ++i) std::memcpy(&out[i], &conversion.table[row[i]], sizeof(Element));
}

// `row` as elements: itself for uint8, otherwise converted into `temporary`.
template <DType kType, typename Element>
const Element* as_elements(const uint8_t* row, size_t count, const Conversion& conversion, Element* temporary) {
  if constexpr (kType == DType::kUint8) {
    return row;
  } else {
    write_planar<kType, Element>(row, count, conversion, temporary);
    return temporary;
  }
}

template <DType kType, typename Element>
void write_even_odd(const uint8_t* row, size_t count, const Conversion& conversion, void* temporary,
                    void* __restrict even, void* __restrict odd) {
  const Element* in = as_elements<kType>(row, count, conversion, static_cast<Element*>(temporary));
  for (size_t i = 0; i < count / 2; ++i) {
    static_cast<Element*>(even)[i] = in[2 * i];
    static_cast<Element*>(odd)[i] = in[2 * i + 1];
  }
}

template <int kChannels, typename Element>
void interleave(const Element* first, const Element* second, const Element* third, size_t count,
                Element* __restrict out) {
  for (size_t i = 0; i < count; ++i) {
    out[kChannels * i] = first[i];
    out[kChannels * i + 1] = second[i];
    if constexpr (kChannels == 3) out[kChannels * i + 2] = third[i];
  }
}

template <DType kType, typename Element>
void write_interleaved(const uint8_t* rows, ptrdiff_t row_distance, int channels, size_t count,
                       const Conversion* conversions, void* temporary, void* out) {
  const Element* in[3] = {};
  for (int c = 0; c < channels; ++c) {
    in[c] = as_elements<kType>(rows + c * row_distance, count, conversions[c],
                               static_cast<Element*>(temporary) + c * count);
  }
  (channels == 2 ? interleave<2, Element> : interleave<3, Element>)(in[0], in[1], in[2], count,
                                                                    static_cast<Element*>(out));
}

template <typename Element>
void write_constant(uint32_t bits, size_t count, void* out) {
  Element value;
  std::memcpy(&value, &bits, sizeof(value));
  for (size_t i = 0; i < count; ++i) static_cast<Element*>(out)[i] = value;
}

template <DType kType, typename Element>
constexpr RowWriters writers_for() {
  return {write_planar<kType, Element>, write_even_odd<kType, Element>, write_interleaved<kType, Element>,
          write_constant<Element>};
}

}  // namespace
}  // namespace camwarp::cpu
