#include <arm_neon.h>

#include "transforms/cpu/strip_loops.h"

namespace camwarp::cpu {
namespace {

struct NeonVectors {
  using Bytes = uint8x16_t;
  using Words = int16x8_t;
  using Ints = int32x4_t;

  template <int kHalf>
  static Bytes zip(Bytes a, Bytes b) {
    return kHalf == 0 ? vzip1q_u8(a, b) : vzip2q_u8(a, b);
  }
  template <int kHalf>
  static Words zip(Words a, Words b) {
    return kHalf == 0 ? vzip1q_s16(a, b) : vzip2q_s16(a, b);
  }
  static Words dot(Bytes pairs, Bytes weights) {
    return Words(vpaddq_u16(vmull_u8(vget_low_u8(pairs), vget_low_u8(weights)), vmull_high_u8(pairs, weights)));
  }
  static Words signed_dot(Bytes pairs, Bytes digits) {
    const auto both = uint16x8_t(pairs);
    return Words(both & 255) * (vshlq_n_s16(Words(digits), 8) >> 8) + Words(both >> 8) * (Words(digits) >> 8);
  }
  static Ints dot(Words pairs, Words weights) {
    return vpaddq_s32(vmull_s16(vget_low_s16(pairs), vget_low_s16(weights)), vmull_high_s16(pairs, weights));
  }
  static Words high_product(Words a, Words b) { return vqdmulhq_s16(a, b) >> 1; }
  static Words narrow(Ints a, Ints b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
  static Bytes narrow(Words a, Words b) { return vqmovun_high_s16(vqmovun_s16(a), b); }

  static Bytes shuffle(Bytes bytes, Bytes places) { return vqtbl1q_u8(bytes, places); }
  static Ints pair_sums(Ints a, Ints b) { return vpaddq_s32(a, b); }
  static Words rounded_32nd(Words words) { return vrshrq_n_s16(words, 5); }

  static Bytes repeated(const Slots* slots) { return load<Bytes>(slots); }
  static Bytes load_windows(const uint8_t* row, const uint32_t* offsets) { return vld1q_u8(row + *offsets); }
  static Bytes load_rows(const uint8_t* const* row, size_t x) { return vld1q_u8(*row + x); }
  static void store_rows(uint8_t* row, size_t, Bytes bytes) { vst1q_u8(row, bytes); }
};

}  // namespace

constexpr StripKernels kNeonStrips = StripLoops<NeonVectors>::kernels();

}  // namespace camwarp::cpu
