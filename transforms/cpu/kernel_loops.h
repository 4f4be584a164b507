#pragma once

// The loops around a target's shuffles, compiled once for each target. All of it has internal linkage and calls no
// library code that is not inlined, so the linker cannot hand one target's instructions to another.

#include <cstring>
#include <type_traits>

#include "transforms/cpu/kernels.h"
#include "transforms/cpu/row_loops.h"
#include "transforms/map.h"

namespace camwarp::cpu {
namespace {

using I32x8 = int32_t __attribute__((vector_size(32)));
using U16x8 = uint16_t __attribute__((vector_size(16)));
using U8x8 = uint8_t __attribute__((vector_size(8)));

template <typename T>
inline T load(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

// Into L2, which can wait for several times as many lines from memory as L1 can.
inline void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

// Combines all lanes into every lane.
template <typename Combine>
inline I32x8 across(I32x8 v, Combine combine) {
  v = combine(v, __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3));
  v = combine(v, __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5));
  return combine(v, __builtin_shufflevector(v, v, 1, 0, 3, 2, 5, 4, 7, 6));
}
constexpr auto kLesser = [](I32x8 a, I32x8 b) { return a < b ? a : b; };
constexpr auto kGreater = [](I32x8 a, I32x8 b) { return a > b ? a : b; };
constexpr auto kEither = [](I32x8 a, I32x8 b) { return a | b; };

// Greedy covering is optimal on a line: each window starts at the first tap that no earlier window holds.
inline void fit_groups(const PlaneLimits& limits, const int32_t* x32, const int32_t* y32, size_t groups,
                       GroupFit* fits) {
  constexpr int32_t kTaken = INT32_MAX;
  const PlaneLimits plane = limits;
  const auto stride = static_cast<int32_t>(plane.stride);
  const auto last_in_window = static_cast<int32_t>(kWindowBytes - 2 * plane.step);
  const I32x8 zero{};
  for (size_t group = 0; group < groups; ++group) {
    GroupFit& fit = fits[group];
    const auto wanted_x = load<I32x8>(x32 + group * kGroupSamples), wanted_y = load<I32x8>(y32 + group * kGroupSamples);
    const I32x8 x = kLesser(kGreater(wanted_x, zero), zero + plane.last_x32);
    const I32x8 y = kLesser(kGreater(wanted_y, zero), zero + plane.last_y32);
    const I32x8 offsets = (y >> 5) * stride + ((x >> 5) << (plane.step - 1)) + static_cast<int32_t>(plane.offset);

    const I32x8 room = static_cast<int32_t>(plane.end) - kWindowBytes - offsets;
    const I32x8 outside = plane.clamp ? zero : (x != wanted_x) | (y != wanted_y);
    const int32_t notes = across((y & 31) | ((room < stride) & 32) | (((room < 0) | outside) & 64), kEither)[0];
    fit.one_row = (notes & 31) == 0;
    if ((notes & (fit.one_row ? 64 : 96)) != 0) {
      fit.windows = 0;
      continue;
    }

    I32x8 waiting = offsets, places = zero, start = across(waiting, kLesser);
    const int32_t reach = across(offsets, kGreater)[0] - start[0];
    const int32_t last_wide_start = static_cast<int32_t>(plane.end) - 2 * kWindowBytes - (fit.one_row ? 0 : stride);
    int windows = 0;
    if (reach <= last_in_window + (start[0] <= last_wide_start ? kWindowBytes : 0)) {
      fit.offsets[0] = start[0];
      places = offsets - start;
      windows = reach <= last_in_window ? 1 : kWide;
    } else {
      do {
        fit.offsets[windows] = start[0];
        const I32x8 place = waiting - start, held = place <= last_in_window;
        places |= held & (place | windows * kWindowBytes);
        waiting |= held & kTaken;
        start = across(waiting, kLesser);
      } while (++windows < kMaxWindows && start[0] != kTaken);
      if (start[0] != kTaken) {
        std::memcpy(fit.offsets, &offsets, sizeof(offsets));
        windows = kGathered;
      }
    }
    fit.windows = static_cast<uint8_t>(windows);
    const U16x8 taps = __builtin_convertvector(places | (x & 31) << 6 | ((y & 31) ^ 16) << 11, U16x8);
    std::memcpy(&fit.taps, &taps, sizeof(taps));
  }
}

// `Target::sample<kWindows, kInterleaved>(run)` does the first Target::kGroups groups of `run`.
template <typename Target, int kWindows, bool kInterleaved, bool kOneRow>
[[gnu::flatten, gnu::noinline]] void sample_run(const RunArgs& args) {
  constexpr int kOffsets = offsets_per_group(kWindows);
  RunArgs run = args;             // A copy stays in registers; the original might be changed by any byte store.
  if (kOneRow) run.row_step = 0;  // Knowing this, the compiler drops the second row's loads and shuffles.
  for (const GroupTaps* end = run.taps + run.groups; run.taps != end;) {
    for (int group = 0; group < Target::kGroups; ++group) {
      for (int window = 0; window < kOffsets; window += kWindows == kGathered ? 2 : kOffsets) {
        const uint8_t* ahead = run.frame + run.offsets[kPrefetchOffsets + group * kOffsets + window];
        prefetch(ahead);
        if (!kOneRow) prefetch(ahead + run.row_step);
      }
    }
    Target::template sample<kWindows, kInterleaved>(run);
    run.taps += Target::kGroups;
    run.destinations += Target::kGroups;
    run.offsets += Target::kGroups * kOffsets;
  }
}

template <typename Target, int kWindows>
void sample_either(const RunArgs& run, bool interleaved) {
  if (run.row_step == 0) {
    interleaved ? sample_run<Target, kWindows, true, true>(run) : sample_run<Target, kWindows, false, true>(run);
  } else {
    interleaved ? sample_run<Target, kWindows, true, false>(run) : sample_run<Target, kWindows, false, false>(run);
  }
}

template <typename Target>
void sample_any(const RunArgs& run, int windows, bool interleaved) {
  switch (windows) {
    case 1:
      return sample_either<Target, 1>(run, interleaved);
    case 2:
      return sample_either<Target, 2>(run, interleaved);
    case 3:
      return sample_either<Target, 3>(run, interleaved);
    case 4:
      return sample_either<Target, 4>(run, interleaved);
    case kWide:
      return sample_either<Target, kWide>(run, interleaved);
    default:
      return sample_either<Target, kGathered>(run, interleaved);
  }
}

// The 16 bytes made of one `Piece` at each of the first offsets.
template <typename Piece>
inline auto gather(const uint8_t* row, const uint32_t* offsets) {
  typedef Piece Pieces __attribute__((vector_size(16)));
  const auto at = [&](int i) { return load<Piece>(row + offsets[i]); };
  if constexpr (sizeof(Piece) == 2) {
    return Pieces{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)};
  } else {
    return Pieces{at(0), at(1), at(2), at(3)};
  }
}

inline void blend_group(const uint8_t* layers, const uint16_t* weights, size_t count, uint8_t* out) {
  I32x8 sum = I32x8{} + kBlendWeightSum / 2;
  for (size_t i = 0; i < count * kGroupSamples; i += kGroupSamples) {
    sum += __builtin_convertvector(__builtin_convertvector(load<U8x8>(layers + i), U16x8), I32x8) *
           __builtin_convertvector(load<U16x8>(weights + i), I32x8);
  }
  const U8x8 bytes = __builtin_convertvector(__builtin_convertvector(sum >> kBlendShift, U16x8), U8x8);
  std::memcpy(out, &bytes, sizeof(bytes));
}

template <typename Target>
constexpr Kernels kernels_for(const char* name, decltype(Kernels::to_rgb) to_rgb = rows_to_rgb) {
  return {name,
          fit_groups,
          sample_any<Target>,
          blend_group,
          to_rgb,
          {writers_for<DType::kUint8, uint8_t>(), writers_for<DType::kInt8, uint8_t>(),
           writers_for<DType::kFloat16, uint16_t>(), writers_for<DType::kFloat32, float>()}};
}

}  // namespace
}  // namespace camwarp::cpu
