#include "transforms/cpu/row_filter.h"

#include <algorithm>
#include <climits>
#include <cstring>

namespace camwarp::cpu {
namespace {

// The window whose first slot is that of sample `first`.
size_t window_of(size_t first, int slots, int step, int steps) {
  const size_t half = first / kWindowBytes % 2;
  const size_t vector = (first / (2 * kWindowBytes) * kWindowBytes + first % kWindowBytes) * slots / kWindowSlots;
  return (vector / kRoundVectors * steps + step) * kRoundWindows + vector % kRoundVectors * 2 + half;
}

}  // namespace

RowFilter::RowFilter(const Columns& columns, const PlanInputs& inputs, ScratchLayout& scratch)
    : kernels_(inputs.kernels.strips),
      plane_(inputs.layouts[0].planes[columns.plane]),
      row_bytes_(static_cast<int>(inputs.layouts[0].row_bytes(columns.plane))),
      channels_(columns.channels) {
  const bool is_linear = columns.kind == RowFilterKind::kOpenCvLinear;
  std::vector<Packing> packings;
  for (int steps = 1; columns.taps.area() == 1 && !is_linear && steps <= kMostStepsOfOneSlot; ++steps) {
    packings.push_back({1, 1, steps});
  }
  for (int slots = 2; slots <= kWindowSlots; slots *= 2) {
    for (int used = is_linear ? 2 : 1; used <= std::min(slots, columns.slots); ++used) {
      packings.push_back({slots, used, (columns.slots + used - 1) / used});
    }
  }
  // The cheapest that fits. One always does: a window to each sample, and a step to each slot.
  std::ranges::stable_sort(packings, {}, [](const Packing& packing) { return packing.slots * packing.steps; });
  const Packing packing = *std::ranges::find_if(packings, [&](Packing one) {
    return one.slots == 1 ? try_one_slot(columns, one.steps) : try_packing(columns, one);
  });
  if (packing.slots > 1) share_weights(columns, packing);
  args_ = {.kind = columns.kind,
           .slots = packing.slots,
           .steps = packing.steps,
           .samples = columns.all.size() / columns.slots,
           .row_count = columns.taps.height,
           .box_weight = static_cast<int16_t>(kBlendWeightSum / columns.taps.area())};
  pixels_ = scratch.add(args_.samples + kFilterBlock);
  short_rows_ = scratch.add(static_cast<size_t>(columns.taps.height) * 2 * kWindowBytes);
}

void RowFilter::clear_windows(size_t samples, Packing packing) {
  const size_t windows = rounded_up(samples, kFilterBlock) * packing.slots / kWindowSlots * packing.steps;
  Slots nowhere;
  std::memset(&nowhere, kNowhere, sizeof(nowhere));
  offsets_.assign(windows, 0);
  places_.assign(windows, nowhere);
  weights_.assign(windows, {});
}

// Each step's window starts at the first byte that no earlier one holds.
bool RowFilter::try_one_slot(const Columns& columns, int steps) {
  clear_windows(columns.all.size(), {1, 1, steps});
  for (size_t first = 0; first < columns.all.size(); first += kWindowSlots) {
    const auto slots =
        std::span(columns.all).subspan(first, std::min<size_t>(kWindowSlots, columns.all.size() - first));
    int held = 0;  // Bytes before this one.
    const auto next_start = [&] {
      int start = INT_MAX;
      for (const Slot& slot : slots) {
        for (const int byte : slot.bytes) start = byte >= held ? std::min(start, byte) : start;
      }
      return start;
    };
    for (int step = 0; step < steps; ++step) {
      const size_t window = window_of(first, 1, step, steps);
      const int start =
          next_start() == INT_MAX ? std::max(held - kWindowBytes, 0) : std::min(next_start(), last_start());
      offsets_[window] = start;
      for (size_t i = 0; i < 2 * slots.size(); ++i) {
        const int byte = slots[i / 2].bytes[i % 2];
        if (byte >= held && byte < start + kWindowBytes)
          places_[window].bytes[i / 2][i % 2] = static_cast<uint8_t>(byte - start);
        weights_[window].bytes[i / 2][i % 2] = slots[i / 2].weights[i % 2];
      }
      held = start + kWindowBytes;
    }
    if (next_start() != INT_MAX) return false;
  }
  return true;
}

bool RowFilter::try_packing(const Columns& columns, Packing packing) {
  const size_t samples = columns.all.size() / columns.slots, in_window = kWindowSlots / packing.slots;
  clear_windows(samples, packing);
  for (size_t first = 0; first < samples; first += in_window) {
    for (int step = 0; step < packing.steps; ++step) {
      const auto for_each_byte = [&](auto visit) {
        const int used = std::min(packing.used, columns.slots - step * packing.used);
        for (size_t i = 0; i < std::min(in_window, samples - first); ++i) {
          const Slot* own = &columns.all[(first + i) * columns.slots + static_cast<size_t>(step) * packing.used];
          for (int n = 0; n < used; ++n) {
            visit(own[n], i * packing.slots + n, 0);
            visit(own[n], i * packing.slots + n, 1);
          }
        }
      };
      int start = last_start(), last = 0;
      for_each_byte([&](const Slot& slot, size_t, int side) {
        if (slot.bytes[side] >= 0) start = std::min(start, slot.bytes[side]);
        last = std::max(last, slot.bytes[side]);
      });
      if (last - start >= kWindowBytes) return false;
      const size_t window = window_of(first, packing.slots, step, packing.steps);
      offsets_[window] = start;
      for_each_byte([&](const Slot& slot, size_t place, int side) {
        if (slot.bytes[side] >= 0) places_[window].bytes[place][side] = static_cast<uint8_t>(slot.bytes[side] - start);
        weights_[window].bytes[place][side] = slot.weights[side];
      });
    }
  }
  return true;
}

void RowFilter::share_weights(const Columns& columns, Packing packing) {
  const auto [across, down] = columns.taps;
  const int taps_in_slot = columns.kind == RowFilterKind::kBox ? 2 : 1;
  shares_.assign(static_cast<size_t>(packing.steps) * down, {});
  for (int row = 0; row < down; ++row) {
    for (int tap = 0; tap < across; ++tap) {
      const int share = even_share(kBlendWeightSum, row * across + tap, across * down), slot = tap / taps_in_slot;
      Slots& shares = shares_[slot / packing.used * down + row];
      for (int place = slot % packing.used; place < kWindowSlots; place += packing.slots) {
        if (taps_in_slot == 1) {
          shares.words[place] = static_cast<int16_t>(share);
        } else {
          shares.bytes[place][tap % 2] = static_cast<uint8_t>(share - kBlendWeightSum / (across * down));
        }
      }
    }
  }
}

const uint8_t* RowFilter::row(const uint8_t* frame, int y, int place, const Workspace& work) const {
  const uint8_t* in_frame = frame + plane_.offset + y * plane_.stride;
  if (row_bytes_ >= kWindowBytes) return in_frame;
  uint8_t* copy = work.at(short_rows_ + static_cast<size_t>(place) * kWindowBytes);
  std::memcpy(copy, in_frame, row_bytes_);
  return copy;
}

void RowFilter::filter(const TapRows* rows, int rows_ahead, uint8_t* out) const {
  RowFilterArgs args = args_;
  args.offsets = offsets_.data();
  args.places = places_.data();
  args.weights = weights_.data();
  args.shares = shares_.data();
  args.rows = rows;
  args.ahead = rows_ahead * static_cast<ptrdiff_t>(plane_.stride);
  kernels_.filter_row(args, out);
}

void RowFilter::run(const TapRows* rows, int rows_ahead, const Rows& out, const Workspace& work) const {
  if (channels_ == 1) return filter(rows, rows_ahead, out.first);
  filter(rows, rows_ahead, work.at(pixels_));
  kernels_.split(work.at(pixels_), channels_, args_.samples / channels_, out.first, out.distance);
}

}  // namespace camwarp::cpu
