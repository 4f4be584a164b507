#pragma once

// The kernels of row_filter_kernels.h. They take the `Target` of strip_loops.h, and from it also:
//
//   load_windows(row, offsets)   16 bytes from offsets[0] and, in a vector of 32, from offsets[1]
//   repeated(slots)              the same 16 bytes in each half
//   shuffle(bytes, places)       within each half
//   pair_sums(a, b)              the sums of neighbouring Ints: those of `a`, then those of `b`
//   rounded_32nd(words)          (words + 16) >> 5

#include "transforms/cpu/memory_access.h"
#include "transforms/cpu/row_filter_kernels.h"
#include "transforms/map.h"

namespace camwarp::cpu {
namespace {

template <typename Target, RowFilterKind kKind>
struct RowFilterLoops : Target {
  using Bytes = typename Target::Bytes;
  using Words = typename Target::Words;
  using Ints = typename Target::Ints;
  using Target::dot, Target::high_product, Target::narrow;

  // The windows of one step of a round.
  struct Step {
    Bytes pick(const uint8_t* row, int vector) const {
      return Target::shuffle(Target::load_windows(row, offsets + 2 * vector), load<Bytes>(places + 2 * vector));
    }
    template <typename Vector>
    Vector weight(int vector) const {
      return load<Vector>(weights + 2 * vector);
    }
    // Enough windows, evenly spread over the round, to meet each of its cache lines. kSteps is that of one slot a
    // sample.
    template <int kSteps = 0>
    void prefetch_row(const uint8_t* row) const {
      constexpr int kSpread[] = {0, kSteps == 0 ? 1 : 4, 1, 5, 2, 6, 3, 7};
      constexpr int kCount = kSteps < 2 ? 2 : kSteps == 2 ? 4 : 8;
#pragma GCC unroll 8
      for (int i = 0; i < kCount; ++i) {
        if (kSpread[i] % 2 == 0 || sizeof(Bytes) > kWindowBytes) prefetch(row + offsets[kSpread[i]]);
      }
    }

    const uint32_t* offsets;
    const Slots *places, *weights;
  };

  static Step step_at(const RowFilterArgs& args, size_t window) {
    return {args.offsets + window, args.places + window, args.weights + window};
  }

  template <typename Work>
  static void for_vectors(Work work) {
    static_assert(kRoundVectors == 4);
    work(0), work(1), work(2), work(3);
  }

  // Calls `take(vector, values)`. With rows h0 and h1 blended by p, a bilinear read is
  // (h0 + ((h1 - h0) q >> 5) + 16) >> 5: all in 16 bits. With one slot a sample, its bytes come from kSteps steps.
  template <int kSteps = 0, typename Take>
  static void bilinear(const Step& step, const TapRows rows, ptrdiff_t ahead, Take take) {
    step.template prefetch_row<kSteps>(rows.first + ahead);
    if constexpr (kKind == RowFilterKind::kTwoRows) step.template prefetch_row<kSteps>(rows.second + ahead);
    const Words factor = Words{} + rows.factors[0];
    for_vectors([&](int v) {
      const auto across = [&](const uint8_t* row) {
        Bytes pairs = step.pick(row, v);
#pragma GCC unroll 4
        for (int n = 1; n < kSteps; ++n) pairs |= step.pick(row, v + n * kRoundVectors);
        return dot(pairs, step.template weight<Bytes>(v));
      };
      Words value = across(rows.first);
      if constexpr (kKind == RowFilterKind::kTwoRows) value += high_product(value - across(rows.second), factor);
      take(v, Target::rounded_32nd(value));
    });
  }

  static void add_box(const RowFilterArgs& args, const Step& step, const Slots* shares, Ints* sums) {
    Words all[kRoundVectors] = {}, heavier[kRoundVectors] = {};
#pragma GCC unroll 1
    for (int i = 0; i < args.row_count; ++i) {
      const uint8_t* row = args.rows[i].first;
      step.prefetch_row(row + args.ahead);
      const Bytes is_heavier = Target::repeated(shares + i);
      for_vectors([&](int v) {
        const Bytes taps = step.pick(row, v);
        all[v] += dot(taps, Bytes{} + 1);
        heavier[v] += dot(taps, is_heavier);
      });
    }
    for_vectors([&](int v) { sums[v] += dot(all[v], Words{} + args.box_weight) + dot(heavier[v], Words{} + 1); });
  }

  static void add_opencv_linear(const RowFilterArgs& args, const Step& step, Ints* sums) {
    const TapRows rows = *args.rows;
    const auto add = [&](const uint8_t* row, int16_t factor) {
      step.prefetch_row(row + args.ahead);
      for_vectors([&](int v) {
        const Ints across = dot(Words(step.pick(row, v)), step.template weight<Words>(v)) >> 4;
        sums[v] += Ints(high_product(Words(across), Words{} + factor));
      });
    };
    add(rows.first, rows.factors[0]);
    add(rows.second, rows.factors[1]);
  }

  // Each sum is that of two slots.
  static void add_round(const RowFilterArgs& args, size_t window, Ints* sums) {
    if constexpr (kKind == RowFilterKind::kOpenCvLinear) return add_opencv_linear(args, step_at(args, window), sums);
    const Slots* shares = args.shares;
#pragma GCC unroll 1
    for (int n = 0; n < args.steps; ++n, window += kRoundWindows, shares += args.row_count) {
      const Step step = step_at(args, window);
      if constexpr (kKind == RowFilterKind::kBox) {
        add_box(args, step, shares, sums);
      } else {
#pragma GCC unroll 1
        for (int i = 0; i < args.row_count; ++i) {
          const auto share = Words(Target::repeated(shares + i));
          bilinear(step, args.rows[i], args.ahead, [&](int v, Words value) { sums[v] += dot(value, share); });
        }
      }
    }
  }

  // The sums of 16 samples in each half, from kSlots / 2 rounds.
  template <int kSlots>
  static void sum_rounds(const RowFilterArgs& args, size_t window, Ints* sums) {
    if constexpr (kSlots == 2) {
      for_vectors([&](int v) { sums[v] = Ints{}; });
      add_round(args, window, sums);
    } else {
#pragma GCC unroll 1
      for (int i = 0; i < 2; ++i, window += kSlots / 4 * kRoundWindows * args.steps) {
        Ints parts[kRoundVectors];
        sum_rounds<kSlots / 2>(args, window, parts);
        sums[2 * i] = Target::pair_sums(parts[0], parts[1]);
        sums[2 * i + 1] = Target::pair_sums(parts[2], parts[3]);
      }
    }
  }

  template <int kSlots, int kSteps = 1>
  [[gnu::flatten, gnu::noinline]] static void filter_as(const RowFilterArgs& given, uint8_t* __restrict out) {
    constexpr int kShift = kKind == RowFilterKind::kOpenCvLinear ? 2 : kBlendShift;
    constexpr size_t kSamples = kSlots == 1 ? kFilterBlock : kFilterBlock / 2;
    const RowFilterArgs args = given;
    for (size_t x = 0; x < args.samples; x += kSamples) {
      for (size_t lane = 0; lane < 2 * kWindowBytes; lane += sizeof(Bytes)) {
        const size_t window = x * kSlots / kWindowSlots * args.steps + lane / kWindowBytes;
        if constexpr (kSlots == 1) {
          Words values[kRoundVectors];
          bilinear<kSteps>(step_at(args, window), *args.rows, args.ahead,
                           [&](int v, Words value) { values[v] = value; });
          store(out + x + lane, narrow(values[0], values[1]));
          store(out + x + lane + kSamples / 2, narrow(values[2], values[3]));
        } else {
          Ints sums[kRoundVectors];
          sum_rounds<kSlots>(args, window, sums);
          const auto mean = [&](int v) { return (sums[v] + (1 << (kShift - 1))) >> kShift; };
          store(out + x + lane, narrow(narrow(mean(0), mean(1)), narrow(mean(2), mean(3))));
        }
      }
    }
  }

  // One slot is for a single bilinear read.
  static void filter(const RowFilterArgs& args, uint8_t* out) {
    if constexpr (kKind == RowFilterKind::kOneRow || kKind == RowFilterKind::kTwoRows) {
      constexpr decltype(&filter) kBySteps[kMostStepsOfOneSlot] = {filter_as<1, 1>, filter_as<1, 2>, filter_as<1, 3>,
                                                                   filter_as<1, 4>};
      if (args.slots == 1) return kBySteps[args.steps - 1](args, out);
    }
    (args.slots == 2 ? filter_as<2> : args.slots == 4 ? filter_as<4> : filter_as<8>)(args, out);
  }
};

template <typename Target>
void filter_row(const RowFilterArgs& args, uint8_t* out) {
  using enum RowFilterKind;
  if (args.kind == kOneRow) RowFilterLoops<Target, kOneRow>::filter(args, out);
  if (args.kind == kTwoRows) RowFilterLoops<Target, kTwoRows>::filter(args, out);
  if (args.kind == kBox) RowFilterLoops<Target, kBox>::filter(args, out);
  if (args.kind == kOpenCvLinear) RowFilterLoops<Target, kOpenCvLinear>::filter(args, out);
}

template <size_t kChannels>
inline void split_as(const uint8_t* __restrict pixels, size_t count, uint8_t* __restrict first,
                     uint8_t* __restrict second, uint8_t* __restrict third) {
  for (size_t x = 0; x < count; ++x) {
    first[x] = pixels[kChannels * x];
    second[x] = pixels[kChannels * x + 1];
    if constexpr (kChannels == 3) third[x] = pixels[kChannels * x + 2];
  }
}

inline void split_channels(const uint8_t* pixels, int channels, size_t count, uint8_t* rows, ptrdiff_t distance) {
  (channels == 2 ? split_as<2> : split_as<3>)(pixels, count, rows, rows + distance, rows + 2 * distance);
}

}  // namespace
}  // namespace camwarp::cpu
