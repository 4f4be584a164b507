// For CPUs with none of the SIMD targets: the compiler's own vectors, for a little-endian machine.

#include "transforms/cpu/strip_loops.h"

namespace camwarp::cpu {
namespace {

struct PortableVectors {
  using Bytes = uint8_t __attribute__((vector_size(16)));
  using Words = int16_t __attribute__((vector_size(16)));
  using Ints = int32_t __attribute__((vector_size(16)));
  using UnsignedWords = uint16_t __attribute__((vector_size(16)));
  using UnsignedInts = uint32_t __attribute__((vector_size(16)));
  using TwiceTheWords = int16_t __attribute__((vector_size(32)));
  using TwiceTheInts = int32_t __attribute__((vector_size(32)));

  template <int kHalf>
  static Bytes zip(Bytes a, Bytes b) {
    constexpr int kAt = 8 * kHalf;
    return Bytes{a[kAt],     b[kAt],     a[kAt + 1], b[kAt + 1], a[kAt + 2], b[kAt + 2], a[kAt + 3], b[kAt + 3],
                 a[kAt + 4], b[kAt + 4], a[kAt + 5], b[kAt + 5], a[kAt + 6], b[kAt + 6], a[kAt + 7], b[kAt + 7]};
  }
  template <int kHalf>
  static Words zip(Words a, Words b) {
    constexpr int kAt = 4 * kHalf;
    return Words{a[kAt], b[kAt], a[kAt + 1], b[kAt + 1], a[kAt + 2], b[kAt + 2], a[kAt + 3], b[kAt + 3]};
  }
  static Words dot(Bytes pairs, Bytes weights) {
    const auto a = UnsignedWords(pairs), b = UnsignedWords(weights);
    return Words((a & 255) * (b & 255) + (a >> 8) * (b >> 8));
  }
  static Words signed_dot(Bytes pairs, Bytes digits) {
    const auto both = UnsignedWords(pairs);
    return Words(both & 255) * (Words(UnsignedWords(digits) << 8) >> 8) + Words(both >> 8) * (Words(digits) >> 8);
  }
  static Ints dot(Words pairs, Words weights) {
    const auto even = [](Words words) { return Ints(UnsignedInts(words) << 16) >> 16; };
    return even(pairs) * even(weights) + (Ints(pairs) >> 16) * (Ints(weights) >> 16);
  }
  static Words high_product(Words a, Words b) {
    using Products = UnsignedInts;
    const auto even = Products(dot(a, Words(Products(b) & 0xFFFF))),
               odd = Products(dot(a, Words(Products(b) & ~0xFFFFU)));
    return Words(even >> 16 | (odd & ~0xFFFFU));
  }
  template <typename Narrow, typename Both, typename Wide>
  static Narrow saturated(Wide a, Wide b, Wide low, Wide high) {
    const auto clamped = [&](Wide v) { return v < low ? low : v > high ? high : v; };
    const Wide both[] = {clamped(a), clamped(b)};
    return __builtin_convertvector(load<Both>(both), Narrow);
  }
  static Words narrow(Ints a, Ints b) {
    return saturated<Words, TwiceTheInts>(a, b, Ints{} + INT16_MIN, Ints{} + INT16_MAX);
  }
  static Bytes narrow(Words a, Words b) { return saturated<Bytes, TwiceTheWords>(a, b, Words{}, Words{} + UINT8_MAX); }

  [[gnu::noinline]] static Bytes shuffle(Bytes bytes, Bytes places) {
    Bytes picked;
    for (int i = 0; i < kWindowBytes; ++i) picked[i] = bytes[places[i] % kWindowBytes];
    return picked & Bytes(places != kNowhere);
  }
  static Ints pair_sums(Ints a, Ints b) { return Ints{a[0], a[2], b[0], b[2]} + Ints{a[1], a[3], b[1], b[3]}; }
  static Words rounded_32nd(Words words) { return (words + 16) >> 5; }

  static Bytes repeated(const Slots* slots) { return load<Bytes>(slots); }
  static Bytes load_windows(const uint8_t* row, const uint32_t* offsets) { return load<Bytes>(row + *offsets); }
  static Bytes load_rows(const uint8_t* const* row, size_t x) { return load<Bytes>(*row + x); }
  static void store_rows(uint8_t* row, size_t, Bytes bytes) { store(row, bytes); }
};

}  // namespace

constexpr StripKernels kPortableStrips = StripLoops<PortableVectors>::kernels();

}  // namespace camwarp::cpu
