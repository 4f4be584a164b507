#pragma once

// From a row of a homography to octets. See kernel_loops.h.

#include "transforms/cpu/kernels.h"
#include "transforms/cpu/memory_access.h"

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace camwarp::cpu {
namespace {

#if defined(__AVX2__)
using Quad = int32_t __attribute__((vector_size(16)));
inline bool any_negative(Quad v) { return _mm_movemask_ps(__m128(v)) != 0; }
inline void store_words(void* out, Quad a, Quad b) { store(out, _mm_packus_epi32(__m128i(a), __m128i(b))); }
#elif defined(__aarch64__)
using Quad = int32x4_t;
inline bool any_negative(Quad v) { return vminvq_s32(v) < 0; }
inline void store_words(void* out, Quad a, Quad b) { store(out, vuzp1q_s16(int16x8_t(a), int16x8_t(b))); }
#else
using Quad = int32_t __attribute__((vector_size(16)));
inline bool any_negative(Quad v) { return (v[0] | v[1] | v[2] | v[3]) < 0; }
inline void store_words(void* out, Quad a, Quad b) {
  using Words = int16_t __attribute__((vector_size(8)));
  const Words both[] = {__builtin_convertvector(a, Words), __builtin_convertvector(b, Words)};
  std::memcpy(out, both, sizeof(both));
}
#endif

// Two vectors of doubles make one of integers, whose every 16 bytes take two from each.
#if defined(__AVX2__)
using Reals = double __attribute__((vector_size(32)));
constexpr Reals kFirstReals = {0, 1, 4, 5};
inline auto low_bits(Reals a, Reals b) {
  return __v8su(_mm256_shuffle_ps(__m256(a), __m256(b), _MM_SHUFFLE(2, 0, 2, 0)));
}
#else
using Reals = double __attribute__((vector_size(16)));
constexpr Reals kFirstReals = {0, 1};
inline auto low_bits(Reals a, Reals b) {
  using Bits = uint32_t __attribute__((vector_size(16)));
  return shuffled<0, 2, 4, 6>(Bits(a), Bits(b));
}
#endif

// Each round divides for the next, which hides how long that takes.
inline void find_positions(const PerspectiveRow row, int count, int32_t* x32, int32_t* y32) {
  constexpr int kInRound = 2 * sizeof(Reals) / sizeof(double);
  Reals a = kFirstReals, b = a + 2, a_scale = row.scale_at(a), b_scale = row.scale_at(b);
  const auto position32 = [&](Reals first, Reals second) {
    return low_bits(row.rounding.rounded(first), row.rounding.rounded(second)) << row.rounding.shift;
  };
  for (int i = 0; i < count; i += kInRound) {
    store(x32 + i, position32(row.x_at(a, a_scale), row.x_at(b, b_scale)));
    store(y32 + i, position32(row.y_at(a, a_scale), row.y_at(b, b_scale)));
    a_scale = row.scale_at(a += kInRound);
    b_scale = row.scale_at(b += kInRound);
  }
}

// In place of x32 and y32: the offset of each sample, or -1 if no window may start there, and its p and q as OctetTaps
// has them.
template <bool kAllInside>
inline void locate_samples(const PlaneLimits plane, int count, int32_t* __restrict offsets,
                           int32_t* __restrict fractions) {
  const auto stride = static_cast<int32_t>(plane.stride), step = static_cast<int32_t>(plane.step);
  const int32_t last_offset = static_cast<int32_t>(plane.end) - stride - 2 * kWindowBytes;
  const int32_t border_matters = plane.clamp ? 0 : -1;
  const auto inside = [](int32_t position32, int32_t last32) {
    const int32_t not_before = position32 < 0 ? 0 : position32;
    return kAllInside ? position32 : not_before > last32 ? last32 : not_before;
  };
  for (int i = 0; i < count; ++i) {
    const int32_t wanted_x = offsets[i], wanted_y = fractions[i];
    const int32_t x = inside(wanted_x, plane.last_x32), y = inside(wanted_y, plane.last_y32);
    const int32_t offset = (y >> 5) * stride + (x >> 5) * step + static_cast<int32_t>(plane.offset);
    const int32_t moved = ((x ^ wanted_x) | (y ^ wanted_y)) & border_matters;
    offsets[i] = offset | -static_cast<int32_t>(moved != 0) | (last_offset - offset) >> 31;
    fractions[i] = (x & kFractionMask) << kPShift | ((y & kFractionMask) ^ 16) << kQShift;
  }
}

[[gnu::flatten]] inline void project_row(const PerspectiveArgs& given, PerspectiveOctets& lists) {
  const PerspectiveArgs args = given;
  find_positions(args.row, args.samples, args.offsets, args.fractions);
  // A row is a straight line, but for rounding.
  const auto is_well_inside = [&](int i) {
    constexpr int32_t kMargin32 = 64;
    return args.offsets[i] >= kMargin32 && args.offsets[i] <= args.plane.last_x32 - kMargin32 &&
           args.fractions[i] >= kMargin32 && args.fractions[i] <= args.plane.last_y32 - kMargin32;
  };
  if (args.width == args.samples && is_well_inside(0) && is_well_inside(args.samples - 1)) {
    locate_samples<true>(args.plane, args.samples, args.offsets, args.fractions);
  } else {
    locate_samples<false>(args.plane, args.samples, args.offsets, args.fractions);
  }

  OctetList wide = lists.wide, gathered = lists.gathered;
  const int32_t last_place = 2 * kWindowBytes - args.plane.sample_bytes;
  const int32_t piece = kLoadings[gathered_loading(args.plane.sample_bytes)].piece_bytes;
  for (int x = 0; x < args.samples; x += kOctet) {
    const int32_t* offsets = args.offsets + x;
    const auto low = load<Quad>(offsets), high = load<Quad>(offsets + 4);
    const uint32_t destination = args.destination + x;
    const auto append = [&](OctetList& list, Quad low_places, Quad high_places) {
      store_words(&list.taps[list.count], low_places | load<Quad>(args.fractions + x),
                  high_places | load<Quad>(args.fractions + x + 4));
      list.destinations[list.count++] = destination;
    };
    // Along a straight line the first sample in memory is nearly always at one end.
    const int32_t start = offsets[0] < offsets[kOctet - 1] ? offsets[0] : offsets[kOctet - 1];
    if (any_negative(low | high)) {
      lists.left_over.destinations[lists.left_over.count++] = destination;
      continue;
    }
    prefetch(args.frame + start);
    prefetch(args.frame + start + args.plane.stride);
    const Quad low_places = low - start, high_places = high - start;
    if (any_negative(low_places | high_places | (last_place - low_places) | (last_place - high_places))) {
      std::memcpy(gathered.offsets + gathered.count * kOctet, offsets, kOctet * sizeof(int32_t));
      append(gathered, Quad{0, 1, 2, 3} * piece, Quad{4, 5, 6, 7} * piece);
    } else {
      wide.offsets[wide.count] = start;
      append(wide, low_places, high_places);
    }
  }
  lists.wide = wide;
  lists.gathered = gathered;
}

}  // namespace
}  // namespace camwarp::cpu
