#pragma once

// The loops around a target's shuffles, compiled once for each target. All of it has internal linkage and calls no
// library code that is not inlined, so the linker cannot hand one target's instructions to another.

#include <cstring>
#include <type_traits>
#include <utility>

#include "transforms/cpu/kernels.h"
#include "transforms/cpu/memory_access.h"
#include "transforms/cpu/perspective_loops.h"
#include "transforms/cpu/row_loops.h"
#include "transforms/map.h"

namespace camwarp::cpu {
namespace {

using I32x8 = int32_t __attribute__((vector_size(32)));
using U16x8 = uint16_t __attribute__((vector_size(16)));
using U8x8 = uint8_t __attribute__((vector_size(8)));
using U8x16 = uint8_t __attribute__((vector_size(16)));

template <int... kLanes>
inline I32x8 permuted(I32x8 v) {
#ifdef __clang__
  return __builtin_shufflevector(v, v, kLanes...);
#else
  return __builtin_shuffle(v, I32x8{kLanes...});
#endif
}

// Combines all lanes into every lane.
template <typename Combine>
inline I32x8 across(I32x8 v, Combine combine) {
  v = combine(v, permuted<4, 5, 6, 7, 0, 1, 2, 3>(v));
  v = combine(v, permuted<2, 3, 0, 1, 6, 7, 4, 5>(v));
  return combine(v, permuted<1, 0, 3, 2, 5, 4, 7, 6>(v));
}
constexpr auto kLesser = [](I32x8 a, I32x8 b) { return a < b ? a : b; };
constexpr auto kGreater = [](I32x8 a, I32x8 b) { return a > b ? a : b; };
constexpr auto kEither = [](I32x8 a, I32x8 b) { return a | b; };

// Greedy covering is optimal on a line: each window starts at the first tap that no earlier window holds.
inline void fit_octets(const PlaneLimits& limits, const int32_t* x32, const int32_t* y32, size_t octets,
                       OctetFit* fits) {
  constexpr int32_t kTaken = INT32_MAX;
  // What one pass over the lanes finds out, in the bits above those of any q.
  constexpr int32_t kNoRowBelow = 32, kUnreadable = 64;
  const PlaneLimits plane = limits;
  const auto stride = static_cast<int32_t>(plane.stride), step = static_cast<int32_t>(plane.step);
  const int32_t last_in_window = kWindowBytes - plane.sample_bytes;
  const int gathered = gathered_loading(plane.sample_bytes);
  const I32x8 zero{}, piece_places = I32x8{0, 1, 2, 3, 4, 5, 6, 7} * kLoadings[gathered].piece_bytes;
  for (size_t octet = 0; octet < octets; ++octet) {
    OctetFit& fit = fits[octet];
    const auto wanted_x = load<I32x8>(x32 + octet * kOctet), wanted_y = load<I32x8>(y32 + octet * kOctet);
    const I32x8 x = kLesser(kGreater(wanted_x, zero), zero + plane.last_x32);
    const I32x8 y = kLesser(kGreater(wanted_y, zero), zero + plane.last_y32);
    const I32x8 offsets = (y >> 5) * stride + (x >> 5) * step + static_cast<int32_t>(plane.offset);
    const I32x8 p = x & kFractionMask, q = y & kFractionMask;

    const I32x8 room = static_cast<int32_t>(plane.end) - kWindowBytes - offsets;
    const I32x8 outside = plane.clamp ? zero : (x != wanted_x) | (y != wanted_y);
    const int32_t notes =
        across(q | ((room < stride) & kNoRowBelow) | (((room < 0) | outside) & kUnreadable), kEither)[0];
    fit.one_row = (notes & kFractionMask) == 0;
    fit.fits = (notes & (fit.one_row ? kUnreadable : kUnreadable | kNoRowBelow)) == 0;
    if (!fit.fits) continue;

    I32x8 waiting = offsets, places = zero, start = across(waiting, kLesser);
    const int32_t reach = across(offsets, kGreater)[0] - start[0];
    const int32_t last_wide_start = static_cast<int32_t>(plane.end) - 2 * kWindowBytes - (fit.one_row ? 0 : stride);
    int loading = 0;
    if (reach <= last_in_window + (start[0] <= last_wide_start ? kWindowBytes : 0)) {
      fit.offsets[0] = start[0];
      places = offsets - start;
      loading = reach <= last_in_window ? 0 : kWide;
    } else {
      int windows = 0;
      do {
        fit.offsets[windows] = start[0];
        const I32x8 place = waiting - start, held = place <= last_in_window;
        places |= held & (place | windows * kWindowBytes);
        waiting |= held & kTaken;
        start = across(waiting, kLesser);
      } while (++windows < kMaxWindows && start[0] != kTaken);
      loading = windows - 1;
      if (start[0] != kTaken) {
        std::memcpy(fit.offsets, &offsets, sizeof(offsets));
        places = piece_places;
        loading = gathered;
      }
    }
    fit.loading = static_cast<uint8_t>(loading);
    const U16x8 taps = __builtin_convertvector(places | p << kPShift | (q ^ 16) << kQShift, U16x8);
    std::memcpy(&fit.taps, &taps, sizeof(taps));
  }
}

// One of the windows of the octet whose offsets these are.
template <int kLoading>
inline U8x16 load_window(const uint8_t* row, const uint32_t* offsets, int window) {
  constexpr int kPieceBytes = kLoadings[kLoading].piece_bytes;
  if constexpr (kLoading == kWide) {
    return load<U8x16>(row + offsets[0] + window * kWindowBytes);
  } else if constexpr (kPieceBytes == kWindowBytes) {
    return load<U8x16>(row + offsets[window]);
  } else {
    using Piece =
        std::conditional_t<kPieceBytes == 2, uint16_t, std::conditional_t<kPieceBytes == 4, uint32_t, uint64_t>>;
    typedef Piece Pieces __attribute__((vector_size(kWindowBytes)));
    constexpr int kPieces = kWindowBytes / kPieceBytes;
    return [&]<size_t... kPiece>(std::index_sequence<kPiece...>) {
      return U8x16(Pieces{load<Piece>(row + offsets[window * kPieces + kPiece])...});
    }(std::make_index_sequence<kPieces>());
  }
}

// `Target::sample<kLoading, kChannels>(batch)` does the first Target::kOctets octets of `batch`.
template <typename Target, int kLoading, int kChannels, bool kOneRow>
[[gnu::flatten, gnu::noinline]] void sample_batch(const BatchArgs& args) {
  BatchArgs batch = args;           // A copy stays in registers; the original might be changed by any byte store.
  if (kOneRow) batch.row_step = 0;  // Knowing this, the compiler drops the second row's loads and shuffles.
  for (const OctetTaps* end = batch.taps + batch.octets; batch.taps != end;) {
#pragma GCC unroll 1
    for (size_t i = 0; i < batch.ahead.count; ++i, batch.ahead.position += batch.ahead.pace) {
      prefetch(batch.frame + batch.lines[batch.ahead.position >> Prefetches::kShift]);
    }
#pragma GCC unroll 1
    for (int octet = 0; octet < kBatchAlignment; octet += Target::kOctets) {
      Target::template sample<kLoading, kChannels>(batch);
      batch.taps += Target::kOctets;
      batch.destinations += Target::kOctets;
      batch.offsets += Target::kOctets * kLoadings[kLoading].offsets;
    }
  }
}

template <typename Target, int kLoading = 0, int kChannels = 1>
void sample_any(const BatchArgs& batch, int loading, int channels) {
  if constexpr (kLoading + 1 < kLoadingCount && kChannels == 1) {
    if (loading != kLoading) return sample_any<Target, kLoading + 1>(batch, loading, channels);
  }
  if constexpr (kChannels < 3) {
    if (channels != kChannels) return sample_any<Target, kLoading, kChannels + 1>(batch, loading, channels);
  }
  batch.row_step == 0 ? sample_batch<Target, kLoading, kChannels, true>(batch)
                      : sample_batch<Target, kLoading, kChannels, false>(batch);
}

inline void mix_octet(const uint8_t* layers, const uint16_t* weights, size_t count, uint8_t* out) {
  I32x8 sum = I32x8{} + kBlendWeightSum / 2;
  for (size_t i = 0; i < count * kOctet; i += kOctet) {
    sum += __builtin_convertvector(__builtin_convertvector(load<U8x8>(layers + i), U16x8), I32x8) *
           __builtin_convertvector(load<U16x8>(weights + i), I32x8);
  }
  const U8x8 bytes = __builtin_convertvector(__builtin_convertvector(sum >> kBlendShift, U16x8), U8x8);
  std::memcpy(out, &bytes, sizeof(bytes));
}

template <typename Target>
constexpr Kernels kernels_for(const char* name, const StripKernels& strips) {
  return {name,
          fit_octets,
          project_row,
          sample_any<Target>,
          mix_octet,
          {writers_for<DType::kUint8, uint8_t>(), writers_for<DType::kInt8, uint8_t>(),
           writers_for<DType::kFloat16, uint16_t>(), writers_for<DType::kFloat32, float>()},
          strips};
}

}  // namespace
}  // namespace camwarp::cpu
