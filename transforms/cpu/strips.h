#pragma once

// What the plans that work on strips share. See strip_kernels.h.

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "transforms/cpu/plans.h"

namespace camwarp::cpu {

// For each row of a strip, the row of a plane that it reads.
using RowNumbers = std::array<int32_t, kStripRows>;

// From `first` up to `end`.
struct Range {
  static constexpr Range none() { return {INT32_MAX, 0}; }

  int count() const { return end - first; }
  Range joined(Range other) const { return {std::min(first, other.first), std::max(end, other.end)}; }

  int first, end;
};

// Neighbouring outputs, and the bytes or pixels of a row that they read: few enough to stay in the first cache.
struct Chunk {
  Range outputs, inputs;
};

// `inputs_of(i)` is what output i reads. A chunk reads more than `most_inputs` only if one output does.
template <typename InputsOf>
std::vector<Chunk> chunks_of(int outputs, int most_inputs, const InputsOf& inputs_of) {
  std::vector<Chunk> chunks;
  for (int i = 0; i < outputs; ++i) {
    const Range inputs = inputs_of(i);
    if (chunks.empty() || chunks.back().inputs.joined(inputs).count() > std::max(most_inputs, 4 * inputs.count())) {
      chunks.push_back({{i, i}, inputs});
    }
    chunks.back() = {{chunks.back().outputs.first, i + 1}, chunks.back().inputs.joined(inputs)};
  }
  return chunks;
}

inline int most_inputs_of(const std::vector<Chunk>& chunks) {
  int most = 0;
  for (const Chunk& chunk : chunks) most = std::max(most, chunk.inputs.count());
  return most;
}

inline constexpr int kChunkBytes = 384;

// Room for `count` columns, for the rest of their last block, and for the taps of weight 0 that follow them.
constexpr size_t column_bytes(size_t count) { return (count + 2 * kBlockColumns) * sizeof(Column); }

// The rows of one plane that a strip reads.
class PlaneRows {
 public:
  PlaneRows() = default;
  // Meanwhile it asks for the memory that lies `rows_ahead` further down, unless that is 0.
  PlaneRows(const uint8_t* frame, const FrameLayout& layout, int plane, const RowNumbers& numbers, int rows_ahead)
      : row_bytes_(layout.row_bytes(plane)), ahead_(rows_ahead * static_cast<ptrdiff_t>(layout.planes[plane].stride)) {
    const auto [offset, stride] = layout.planes[plane];
    for (int i = 0; i < kStripRows; ++i) rows_[i] = frame + offset + numbers[i] * stride;
  }

  void to_columns(const StripKernels& kernels, Range bytes, Column* out) const {
    const size_t first = bytes.first;
    kernels.to_columns({rows_.data(), first, std::min<size_t>(bytes.end, row_bytes_) - first, row_bytes_, ahead_}, out);
  }

 private:
  std::array<const uint8_t*, kStripRows> rows_{};
  size_t row_bytes_ = 0;
  ptrdiff_t ahead_ = 0;
};

// Shares out a rectangle of a frame, row by row, among the outputs that are made while it arrives.
class LaterRows {
 public:
  LaterRows(const uint8_t* frame, const FrameLayout& layout, Range rows, Range pixels, int outputs) {
    const PixelFormatInfo& info = info_of(layout.format);
    // The first channel of plane n is channel n.
    for (int plane = 0; plane < layout.plane_count(); ++plane) {
      const auto [across, down] = info.subsampling(plane);
      const auto [offset, stride] = layout.planes[plane];
      const size_t step = info.channels[plane].step, first = pixels.first / across * step;
      for (int row = rows.first / down; row < rows.end / down; ++row) {
        rows_[count_++] = {frame + offset + row * size_t{stride} + first, pixels.end / across * step - first};
      }
    }
    outputs_a_row_ = std::max(outputs / std::max(count_, 1), 1);
  }

  // Returns how many outputs to make next, and points `later` at a new row when the last is used up.
  int take(int most_outputs, Lookahead& later) {
    if (outputs_left_ == 0 && next_row_ == count_) {
      later.count = 0;
      return most_outputs;
    }
    if (outputs_left_ == 0) {
      const std::span<const uint8_t> row = rows_[next_row_++];
      later.next = row.data();
      later.count = row.size() / (kLineBytes * outputs_a_row_) + 1;
      later.step = row.size() / (later.count * outputs_a_row_);
      outputs_left_ = outputs_a_row_;
    }
    const int taken = std::min(most_outputs, outputs_left_);
    outputs_left_ -= taken;
    return taken;
  }

 private:
  std::array<std::span<const uint8_t>, 3 * kStripRows> rows_;
  int count_ = 0, next_row_ = 0, outputs_a_row_ = 0, outputs_left_ = 0;
};

}  // namespace camwarp::cpu
