#pragma once

// The strip kernels, written once over a target's few operations. As in kernel_loops.h, all has internal linkage.
//
// A `Target` has the vector types Bytes, Words (int16_t) and Ints (int32_t), of 16 or 32 bytes, and
// these functions, which work on each 16 bytes of a vector on their own:
//
//   zip<kHalf>(a, b)         the low or high halves of two Bytes or two Words, interleaved
//   dot(pairs, weights)      the sums of neighbouring products: Bytes (weights below 128) to Words, Words to Ints
//   signed_dot(pairs, digits)  the same of Bytes with signed bytes, where no sum passes 16 bits
//   high_product(a, b)       a * b >> 16, of Words
//   narrow(a, b)             with saturation: Ints to Words, Words to Bytes
//   load_rows, store_rows    16 bytes of one row, and, in a vector of 32, of the row 16 further on

#include "transforms/cpu/memory_access.h"
#include "transforms/cpu/row_filter_loops.h"
#include "transforms/cpu/strip_kernels.h"
#include "transforms/resize.h"

namespace camwarp::cpu {
namespace {

template <typename Target>
struct StripLoops : Target {
  using Bytes = typename Target::Bytes;
  using Words = typename Target::Words;
  using Ints = typename Target::Ints;
  using Target::dot, Target::high_product, Target::narrow;

  static constexpr size_t kLanes = sizeof(Bytes);

  // A vector of bytes as two of words, or four of ints. narrow() undoes the order of their lanes.
  template <typename Vector>
  struct Two {
    Vector low, high;
  };
  struct Four {
    Ints part[4];
  };

  template <typename Vector>
  static Two<Vector> zipped(Vector a, Vector b) {
    return {Target::template zip<0>(a, b), Target::template zip<1>(a, b)};
  }
  static Two<Words> widened(Bytes bytes) {
    const auto [low, high] = zipped(bytes, Bytes{});
    return {Words(low), Words(high)};
  }
  // Calls `make(part, words)` with the pairs (a[i], b[i]) of each quarter of the lanes.
  template <typename Make>
  static void for_pairs(Bytes a, Bytes b, Make make) {
    const auto [low, high] = zipped(a, b);
    const Two<Words> first = widened(low), second = widened(high);
    make(0, first.low), make(1, first.high), make(2, second.low), make(3, second.high);
  }
  static Bytes to_bytes(const Four& sums, int shift) {
    return narrow(narrow(sums.part[0] >> shift, sums.part[1] >> shift),
                  narrow(sums.part[2] >> shift, sums.part[3] >> shift));
  }
  static Words pair_of(const int16_t* two) { return Words(Ints{} + load<int32_t>(two)); }
  static Words pair_of(int low, int high) {
    const int16_t two[] = {static_cast<int16_t>(low), static_cast<int16_t>(high)};
    return pair_of(two);
  }
  static const uint8_t* at(const ChannelColumns& channel, ptrdiff_t x) {
    return reinterpret_cast<const uint8_t*>(channel.columns + (channel.origin + x * channel.step));
  }
  static Two<Words> load_wide(const int16_t* lanes) { return {load<Words>(lanes), load<Words>(lanes + kLanes / 2)}; }

  static int wide_lane(int i) {
    constexpr int kWords = kLanes / 2;
    const int vector = i / kWords, word = i % kWords;
    return vector / 2 * static_cast<int>(kLanes) + word / 8 * 16 + vector % 2 * 8 + word % 8;
  }

  // Of 16 by 16 bytes. Three rounds of zips within each half of the vectors keep it to the registers of AVX2.
  template <typename Load, typename Store>
  static void transpose(Load load_one, Store store_one) {
    Bytes halves[2][8];
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      Bytes v[8];
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) v[i] = load_one(2 * i + half);
#pragma GCC unroll 3
      for (int round = 0; round < 3; ++round) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
          const auto [low, high] = zipped(v[i], v[i + 4]);
          halves[half][2 * i] = low;
          halves[half][2 * i + 1] = high;
        }
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) v[i] = halves[half][i];
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      const auto [low, high] = zipped(halves[0][i], halves[1][i]);
      store_one(2 * i, low);
      store_one(2 * i + 1, high);
    }
  }

  [[gnu::flatten]] static void to_columns(const StripRows& args, Column* __restrict out) {
    const StripRows strip = args;
    const size_t readable = strip.row_bytes - strip.first;
    if (readable < kBlockColumns) {
      for (size_t x = 0; x < strip.count; ++x) {
        for (int row = 0; row < kStripRows; ++row) out[x].of_row[row] = strip.rows[row][strip.first + x];
      }
      return;
    }
    for (size_t wanted = 0; wanted < strip.count; wanted += kBlockColumns) {
      const size_t x = wanted + kBlockColumns <= readable ? wanted : readable - kBlockColumns;
      constexpr size_t kRowsABlock = kStripRows * kBlockColumns / kLineBytes;
      const uint8_t* const* rows = strip.rows + wanted % kLineBytes / kBlockColumns * kRowsABlock;
      for (size_t i = 0; strip.ahead != 0 && i < kRowsABlock; ++i) prefetch(rows[i] + strip.first + x + strip.ahead);
      for (size_t lane = 0; lane < kStripRows; lane += kLanes) {
        transpose([&](int i) { return Target::load_rows(strip.rows + lane + i, strip.first + x); },
                  [&](int i, Bytes column) { store(out[x + i].of_row + lane, column); });
      }
    }
  }

  [[gnu::flatten]] static void to_rows(const Column* columns, size_t count, uint8_t* __restrict out, size_t pitch) {
    for (size_t x = 0; x < count; x += kBlockColumns) {
      for (size_t lane = 0; lane < kStripRows; lane += kLanes) {
        transpose([&](int i) { return load<Bytes>(columns[x + i].of_row + lane); },
                  [&](int i, Bytes rows) { Target::store_rows(out + (lane + i) * pitch + x, pitch, rows); });
      }
    }
  }

  // A gain of 22 bits times a byte is one dot(): of its low 7 bits with the byte, and of the rest with 128 times that.
  [[gnu::flatten]] static void columns_to_rgb(const ResizeRgbFromYuv& k, const ChannelColumns* yuv, int first, int end,
                                              Column* __restrict out) {
    const auto split = [](int32_t gain) { return pair_of(gain & 127, gain >> 7); };
    const Words y_gain = split(k.y_gain), r_from_v = split(k.r_from_v), g_from_u = split(k.g_from_u);
    const Words g_from_v = split(k.g_from_v), b_from_u = split(k.b_from_u);
    const Bytes least = Bytes{} + static_cast<uint8_t>(k.y_least);
    const int32_t bias = (1 << (k.kShift - 1)) - k.y_black * k.y_gain;
    const auto factors = [](Bytes bytes, int16_t zero_level, Words* parts) {
      const auto [low, high] = widened(bytes);
      const Two<Words> a = zipped(low - zero_level, (low - zero_level) * 128);
      const Two<Words> b = zipped(high - zero_level, (high - zero_level) * 128);
      parts[0] = a.low, parts[1] = a.high, parts[2] = b.low, parts[3] = b.high;
    };
    for (int x = first; x < end; x += 2, out += 6) {
      for (size_t lane = 0; lane < kStripRows; lane += kLanes) {
        Words u[4], v[4], y[4];
        factors(load<Bytes>(at(yuv[1], x / 2) + lane), kNoColor, u);
        factors(load<Bytes>(at(yuv[2], x / 2) + lane), kNoColor, v);
        Four color[3];
        for (int i = 0; i < 4; ++i) {
          color[0].part[i] = dot(v[i], r_from_v) + bias;
          color[1].part[i] = dot(u[i], g_from_u) + dot(v[i], g_from_v) + bias;
          color[2].part[i] = dot(u[i], b_from_u) + bias;
        }
        for (int pixel = 0; pixel < 2; ++pixel) {
          const auto luma = load<Bytes>(at(yuv[0], x + pixel) + lane);
          factors(luma > least ? luma : least, 0, y);
          for (int c = 0; c < 3; ++c) {
            Four sums;
            for (int i = 0; i < 4; ++i) sums.part[i] = dot(y[i], y_gain) + color[c].part[i];
            store(out[3 * pixel + c].of_row + lane, to_bytes(sums, k.kShift));
          }
        }
      }
    }
  }

  static Bytes pillow_sum(const uint8_t* in, size_t distance, const WeightHalves* weights, const PillowTaps& taps) {
    constexpr int kHighBits = PillowWeights::kShift - WeightHalves::kLowBits;
    Four high{}, low{};
    for (Ints& part : high.part) part += 1 << (kHighBits - 1);
#pragma GCC unroll 1
    for (const WeightHalves* end = weights + taps.pairs; weights != end; ++weights, in += 2 * distance) {
      const Words high_weights = pair_of(weights->high), low_weights = pair_of(weights->low);
      for_pairs(load<Bytes>(in), load<Bytes>(in + distance), [&](int i, Words samples) {
        high.part[i] += dot(samples, high_weights);
        low.part[i] += dot(samples, low_weights);
      });
    }
    for (int i = 0; i < 4; ++i) high.part[i] += low.part[i] >> WeightHalves::kLowBits;
    return to_bytes(high, kHighBits);
  }

  // The top digit's sum starts at minus 128 levels, so that it is signed like the others.
  static Bytes pillow_sum(const uint8_t* in, size_t distance, const WeightDigits* weights, const PillowTaps& taps) {
    constexpr int kLowBits = WeightDigits::kLowBits;
    const int shift = PillowWeights::kShift - taps.top_shift;
    Words sums[2][WeightDigits::kCount] = {};
    const int start = (1 << (shift - 1)) - (128 << shift);
    sums[0][3] = sums[1][3] = pair_of(start, start);
    const auto add_pair = [&] {
      const auto [low, high] = zipped(load<Bytes>(in), load<Bytes>(in + distance));
      for (int n = 0; n < WeightDigits::kCount; ++n) {
        const auto digits = Bytes(Ints{} + load<int32_t>(weights->digit[n]));
        sums[0][n] += Target::signed_dot(low, digits);
        sums[1][n] += Target::signed_dot(high, digits);
      }
      ++weights, in += 2 * distance;
    };
    add_pair();  // Apart, so that it need not add to 0.
#pragma GCC unroll 1
    for (size_t pair = 1; pair < taps.pairs; ++pair) add_pair();
    const auto carried = [&](const Words* sum) {
      const Words third = (((sum[0] >> kLowBits) + sum[1]) >> kLowBits) + sum[2];
      return (((third >> (taps.top_shift - 2 * kLowBits)) + sum[3]) >> shift) + 128;
    };
    return narrow(carried(sums[0]), carried(sums[1]));
  }

  [[gnu::flatten]] static void pillow_across(const ChannelColumns& channel, const int32_t* first,
                                             const PillowTaps& given, size_t count, Lookahead& lookahead,
                                             Column* __restrict out, size_t out_step) {
    const ChannelColumns in = channel;
    Lookahead later = {lookahead.next, lookahead.step, lookahead.count};
    const PillowTaps taps = given;
    const auto run = [&](const auto* weights) {
      for (size_t i = 0; i < count; ++i, weights += taps.pairs) {
#pragma GCC unroll 1
        for (size_t n = 0; n < later.count; ++n, later.next += later.step) prefetch(later.next);
        for (size_t lane = 0; lane < kStripRows; lane += kLanes) {
          store(out[i * out_step].of_row + lane,
                pillow_sum(at(in, first[i]) + lane, in.step * sizeof(Column), weights, taps));
        }
      }
    };
    taps.digits != nullptr ? run(taps.digits) : run(taps.halves);
    lookahead.next = later.next;
  }

  [[gnu::flatten]] static void pillow_down(const uint8_t* in, size_t pitch, const PillowTaps& given, size_t count,
                                           uint8_t* __restrict out) {
    const PillowTaps taps = given;
    const auto run = [&](const auto* weights) {
      for (size_t x = 0; x < count; x += kLanes) store(out + x, pillow_sum(in + x, pitch, weights, taps));
    };
    taps.digits != nullptr ? run(taps.digits) : run(taps.halves);
  }

  [[gnu::flatten]] static void linear(const ChannelColumns* both_rows, const RowWeights* row_weights,
                                      const LinearColumn* axis, size_t count, Column* __restrict out) {
    const ChannelColumns rows[] = {both_rows[0], both_rows[1]};
    for (size_t lane = 0; lane < kStripRows; lane += kLanes) {
      const Two<Words> down[] = {load_wide(row_weights[0].of_lane + lane), load_wide(row_weights[1].of_lane + lane)};
      for (size_t i = 0; i < count; ++i) {
        const Words across = pair_of(axis[i].weight);
        Two<Words> sum = {Words{} + 2, Words{} + 2};
        for (int row = 0; row < 2; ++row) {
          Ints parts[4];
          for_pairs(load<Bytes>(at(rows[row], axis[i].first) + lane),
                    load<Bytes>(at(rows[row], axis[i].first + 1) + lane),
                    [&](int part, Words samples) { parts[part] = dot(samples, across) >> 4; });
          sum.low += high_product(narrow(parts[0], parts[1]), down[row].low);
          sum.high += high_product(narrow(parts[2], parts[3]), down[row].high);
        }
        store(out[i].of_row + lane, narrow(sum.low >> 2, sum.high >> 2));
      }
    }
  }

  [[gnu::flatten]] static void to_rgb(const RgbFromYuv& k, size_t count, uint8_t* rows, size_t distance) {
    const Words luma_gains = pair_of(k.y_gain, 1 << (k.kShift - 1)), y_black = Words{} + k.y_black;
    const Words chroma_gains[] = {pair_of(0, k.r_from_v), pair_of(k.g_from_u, k.g_from_v), pair_of(k.b_from_u, 0)};
    for (uint8_t* at_y = rows; at_y < rows + count; at_y += kLanes) {
      const auto [y_low, y_high] = widened(load<Bytes>(at_y));
      const Two<Words> low = zipped(y_low - y_black, Words{} + 1), high = zipped(y_high - y_black, Words{} + 1);
      const Words luma[] = {low.low, low.high, high.low, high.high};
      Four sums[3];
      for_pairs(load<Bytes>(at_y + distance), load<Bytes>(at_y + 2 * distance), [&](int i, Words chroma) {
        for (int c = 0; c < 3; ++c)
          sums[c].part[i] = dot(luma[i], luma_gains) + dot(chroma - kNoColor, chroma_gains[c]);
      });
      for (int c = 0; c < 3; ++c) store(at_y + c * distance, to_bytes(sums[c], k.kShift));
    }
  }

  [[gnu::flatten]] static void to_yuv(const YuvFromRgb& gains, size_t count, uint8_t* rows, size_t distance) {
    const YuvFromRgb k = gains;
    for (uint8_t* red = rows; red < rows + count; red += kLanes) {
      Four sums[3];
      for_pairs(load<Bytes>(red), load<Bytes>(red + distance), [&](int i, Words red_green) {
        for (int c = 0; c < 3; ++c) sums[c].part[i] = dot(red_green, pair_of(k.gains[c])) + k.bias[c];
      });
      for_pairs(load<Bytes>(red + 2 * distance), Bytes{}, [&](int i, Words blue) {
        for (int c = 0; c < 3; ++c) sums[c].part[i] += dot(blue, pair_of(k.gains[c][2], 0));
      });
      for (int c = 0; c < 3; ++c) store(red + c * distance, to_bytes(sums[c], k.kShift));
    }
  }

  static constexpr StripKernels kernels() {
    return {wide_lane, to_columns,         to_rows,        columns_to_rgb, pillow_across, pillow_down,
            linear,    filter_row<Target>, split_channels, to_rgb,         to_yuv};
  }
};

}  // namespace
}  // namespace camwarp::cpu
