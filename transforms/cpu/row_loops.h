#pragma once

// Rows of samples to rows of a tensor: plain loops that the compiler vectorises for each target. See kernel_loops.h.

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include <cstring>
#include <type_traits>

#include "transforms/cpu/kernels.h"
#include "transforms/cpu/memory_access.h"

namespace camwarp::cpu {
namespace {

#ifdef __FP_FAST_FMAF
constexpr bool kHasFma = true;
#else
constexpr bool kHasFma = false;
#endif

// Returns how many elements it wrote. It may leave the last few, or all.
template <DType kType, typename Element>
size_t write_by_formula(const uint8_t* __restrict row, size_t count, const Formula formula, Element* __restrict out) {
  const float center = formula.center, gain = formula.gain, low = formula.gain_low, bias = formula.bias;
  [[maybe_unused]] const auto value_at = [=](size_t i) {
    const float t = static_cast<float>(row[i]) - center;
    return __builtin_fmaf(t, gain, __builtin_fmaf(t, low, bias));
  };
  size_t i = 0;
  if constexpr (kType == DType::kInt8) {
    constexpr float kUnitsLast = 0x1.8p23F;  // Adding it rounds to a whole number, which lies in the lowest bits.
    for (; i < count; ++i) {
      const auto level = static_cast<int32_t>(__builtin_bit_cast(uint32_t, value_at(i) + kUnitsLast) -
                                              __builtin_bit_cast(uint32_t, kUnitsLast));
      out[i] = static_cast<uint8_t>(level < INT8_MIN ? INT8_MIN : level > INT8_MAX ? INT8_MAX : level);
    }
  } else {
#if defined(__AVX2__)
    // The compiler widens bytes in three steps where one will do.
#pragma GCC unroll 4
    for (; i + 8 <= count; i += 8) {
      const __m256 t = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(row + i))) - center;
      const __m256 rest = _mm256_fmadd_ps(t, _mm256_set1_ps(low), _mm256_set1_ps(bias));
      const __m256 values = _mm256_fmadd_ps(t, _mm256_set1_ps(gain), rest);
      if constexpr (kType == DType::kFloat32) store(out + i, values);
      if constexpr (kType == DType::kFloat16) store(out + i, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    }
#elif defined(__aarch64__)
    using Float = std::conditional_t<kType == DType::kFloat32, float, __fp16>;
    for (; i < count; ++i) store(out + i, __builtin_bit_cast(Element, static_cast<Float>(value_at(i))));
#endif
  }
  return i;
}

template <DType kType, typename Element>
void write_planar(const uint8_t* __restrict row, size_t count, const Conversion& conversion, void* __restrict target) {
  auto* __restrict out = static_cast<Element*>(target);
  if constexpr (kType == DType::kUint8) {
    std::memcpy(out, row, count);
  } else {
    size_t i = kHasFma && conversion.has_formula ? write_by_formula<kType>(row, count, conversion.formula, out) : 0;
    for (; i < count; ++i) std::memcpy(&out[i], &conversion.table[row[i]], sizeof(Element));
  }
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
