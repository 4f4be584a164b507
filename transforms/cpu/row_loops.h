#pragma once

// Rows of samples to rows of a tensor: mostly plain loops that the compiler vectorises for each target. See
// kernel_loops.h.

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include <cstring>

#include "transforms/cpu/kernels.h"
#include "transforms/cpu/memory_access.h"

namespace camwarp::cpu {
namespace {

#if defined(__AVX2__) || defined(__aarch64__)
// Eight elements, of any type but uint8.
template <DType kType>
void write_by_formula(const uint8_t* bytes, const Formula& formula, void* out) {
#ifdef __AVX2__
  const __m256 t = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(bytes))) - formula.center;
  const __m256 rest = _mm256_fmadd_ps(t, _mm256_set1_ps(formula.gain_low), _mm256_set1_ps(formula.bias));
  const __m256 values = _mm256_fmadd_ps(t, _mm256_set1_ps(formula.gain), rest);
  if constexpr (kType == DType::kFloat32) store(out, values);
  if constexpr (kType == DType::kFloat16) store(out, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  if constexpr (kType == DType::kInt8) {
    const __m256i ints = _mm256_cvtps_epi32(values);
    const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(ints), _mm256_extracti128_si256(ints, 1));
    _mm_storeu_si64(out, _mm_packs_epi16(words, words));
  }
#else
  const auto values_of = [&](uint32x4_t ints) {
    const float32x4_t t = vcvtq_f32_u32(ints) - formula.center;
    return vfmaq_n_f32(vfmaq_n_f32(vdupq_n_f32(formula.bias), t, formula.gain_low), t, formula.gain);
  };
  const uint16x8_t words = vmovl_u8(vld1_u8(bytes));
  const float32x4_t low = values_of(vmovl_u16(vget_low_u16(words))), high = values_of(vmovl_high_u16(words));
  if constexpr (kType == DType::kFloat32) store(out, low), store(static_cast<float*>(out) + 4, high);
  if constexpr (kType == DType::kFloat16) store(out, vcvt_high_f16_f32(vcvt_f16_f32(low), high));
  if constexpr (kType == DType::kInt8) {
    store(out, vqmovn_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(low)), vcvtnq_s32_f32(high))));
  }
#endif
}
#endif

template <DType kType, typename Element>
void write_planar(const uint8_t* __restrict row, size_t count, const Conversion& conversion, void* __restrict target) {
  auto* __restrict out = static_cast<Element*>(target);
  if constexpr (kType == DType::kUint8) {
    std::memcpy(out, row, count);
  } else {
    size_t i = 0;
#if defined(__AVX2__) || defined(__aarch64__)
    const Formula formula = conversion.formula;
    const size_t by_formula = conversion.has_formula ? count / kOctet * kOctet : 0;
#pragma GCC unroll 4
    for (; i < by_formula; i += kOctet) write_by_formula<kType>(row + i, formula, out + i);
#endif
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
