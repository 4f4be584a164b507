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
using U64x2 = uint64_t __attribute__((vector_size(16)));

// Combines all lanes into every lane.
template <typename Combine>
inline I32x8 across(I32x8 v, Combine combine) {
  v = combine(v, shuffled<4, 5, 6, 7, 0, 1, 2, 3>(v, v));
  v = combine(v, shuffled<2, 3, 0, 1, 6, 7, 4, 5>(v, v));
  return combine(v, shuffled<1, 0, 3, 2, 5, 4, 7, 6>(v, v));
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
    } else if (const I32x8 top = across(y >> 5, kLesser), left = across(x >> 5, kLesser), down = (y >> 5) - top,
               right = ((x >> 5) - left) * step;
               !fit.one_row && across((down >= kMaxWindows) | (right > last_in_window), kEither)[0] == 0) {
      fit.offsets[0] = top[0] * stride + left[0] * step + plane.offset;
      places = down * kWindowBytes + right;
      loading = kFirstStack + across(down, kGreater)[0] - 1;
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
inline U8x16 load_window(const BatchArgs& batch, const uint32_t* offsets, int window, bool is_lower) {
  constexpr int kPieceBytes = kLoadings[kLoading].piece_bytes;
  const uint8_t* row = batch.frame + ((is_stack(kLoading) ? window : 0) + is_lower) * batch.row_step;
  if constexpr (is_stack(kLoading)) {
    return load<U8x16>(row + offsets[0]);
  } else if constexpr (kLoading == kWide) {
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

// `Target::pick<kLoading, kChannels>(batch)` gathers the taps of the first Target::kOctets octets of `batch`, and
// `Target::finish(picked, batch)` blends and stores them. Each step finishes what the last one picked, since a whole
// step is too long a chain for the processor to overlap it with the next.
template <typename Target, int kLoading, int kChannels, bool kOneRow>
[[gnu::flatten, gnu::noinline]] void sample_batch(const BatchArgs& args) {
  constexpr int kSteps = kBatchAlignment / Target::kOctets;
  BatchArgs batch = args;           // A copy stays in registers; the original might be changed by any byte store.
  if (kOneRow) batch.row_step = 0;  // Knowing this, the compiler drops the second row's loads and shuffles.
  if (batch.octets == 0) return;
  const OctetTaps* last = batch.taps + batch.octets - Target::kOctets;
  auto picked = Target::template pick<kLoading, kChannels>(batch);
  const auto step = [&] {
    batch.taps += Target::kOctets;
    batch.offsets += Target::kOctets * kLoadings[kLoading].offsets;
    const auto next = Target::template pick<kLoading, kChannels>(batch);
    Target::finish(picked, batch);
    batch.destinations += Target::kOctets;
    picked = next;
  };
  for (;; step()) {
#pragma GCC unroll 1
    for (size_t i = 0; i < batch.ahead.count; ++i, batch.ahead.position += batch.ahead.pace) {
      prefetch(batch.later_frame + batch.lines[batch.ahead.position >> Prefetches::kShift]);
    }
#pragma GCC unroll 1
    for (int i = 1; i < kSteps; ++i) step();
    if (batch.taps == last) break;
  }
  Target::finish(picked, batch);
}

template <typename Target, int kLoading = 0, int kChannels = 1>
void sample_any(const BatchArgs& batch, int loading, int channels) {
  if constexpr (kLoading + 1 < kLoadingCount && kChannels == 1) {
    if (loading != kLoading) return sample_any<Target, kLoading + 1>(batch, loading, channels);
  }
  if constexpr (kChannels < 3) {
    if (channels != kChannels) return sample_any<Target, kLoading, kChannels + 1>(batch, loading, channels);
  }
  if constexpr (!is_stack(kLoading)) {
    if (batch.row_step == 0) return sample_batch<Target, kLoading, kChannels, true>(batch);
  }
  sample_batch<Target, kLoading, kChannels, false>(batch);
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

inline void untile_blocks(const TiledBlock* blocks, size_t count, const uint8_t* layers, uint8_t* out, size_t pitch) {
  for (size_t i = 0; i < count; ++i) {
    const auto [destination, first_layer] = blocks[i];
    // Each lane is one row of one tile.
    const auto a = load<U16x8>(layers + first_layer), b = load<U16x8>(layers + first_layer + sizeof(U16x8));
    const U16x8 even = shuffled<0, 8, 1, 9, 2, 10, 3, 11>(a, b), odd = shuffled<4, 12, 5, 13, 6, 14, 7, 15>(a, b);
    const U16x8 rows[] = {shuffled<0, 8, 1, 9, 2, 10, 3, 11>(even, odd),
                          shuffled<4, 12, 5, 13, 6, 14, 7, 15>(even, odd)};
    for (int row = 0; row < kTileRows; ++row) store(out + destination + row * pitch, U64x2(rows[row / 2])[row % 2]);
  }
}

template <typename Target>
constexpr Kernels kernels_for(const char* name, const StripKernels& strips) {
  return {name,
          fit_octets,
          project_row,
          sample_any<Target>,
          mix_octet,
          untile_blocks,
          {writers_for<DType::kUint8, uint8_t>(), writers_for<DType::kInt8, uint8_t>(),
           writers_for<DType::kFloat16, uint16_t>(), writers_for<DType::kFloat32, float>()},
          strips};
}

}  // namespace
}  // namespace camwarp::cpu
