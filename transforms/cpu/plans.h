#pragma once

// A plan for each kind of Reads, and what they share.

#include <memory>
#include <span>
#include <vector>

#include "transforms/backend.h"
#include "transforms/cpu/row_writer.h"
#include "transforms/cpu/worker_pool.h"

namespace camwarp::cpu {

struct PlanInputs {
  const Kernels& kernels;
  WorkerPool& pool;
  std::span<const FrameLayout> layouts;
  const TensorFormat& format;
};

std::unique_ptr<Plan> plan_for(const Map& map, const PlanInputs& inputs);
std::unique_ptr<Plan> plan_for(const SeparableMap& map, const PlanInputs& inputs);
std::unique_ptr<Plan> plan_for(const PerspectiveMap& map, const PlanInputs& inputs);
std::unique_ptr<Plan> plan_for(const Resize& resize, const PlanInputs& inputs);

constexpr size_t rounded_up(size_t value, size_t multiple) { return (value + multiple - 1) / multiple * multiple; }

template <typename... Lists>
size_t bytes_in(const Lists&... lists) {
  return (std::span(lists).size_bytes() + ...);
}

// Some of a camera's channels, read through one grid of a map.
struct GridRead {
  bool from_chroma_grid;
  int first_channel, end_channel;
};

enum class ColorChange : uint8_t { kNone, kToRgb, kToYuv };

// How one grid of a tensor is made from cameras that are read as R, G and B, or else as Y, U and V.
struct Recipe {
  Recipe(Layout layout, TensorGrid grid, bool as_rgb);

  std::vector<GridRead> reads;
  ColorChange change = ColorChange::kNone;
};

std::vector<TensorGrid> grids_of(Layout layout);

// Where rows lie in each thread's scratch memory.
struct ScratchRows {
  Rows in(const Workspace& work) const { return {work.at(offset), distance, pitch}; }

  size_t offset = 0;
  ptrdiff_t distance = 0, pitch = 0;
};

// Lays out the memory that each thread has for itself.
class ScratchLayout {
 public:
  // Returns the offset, which is that of a cache line.
  size_t add(size_t bytes);
  ScratchRows add_rows(size_t pitch, size_t rows);
  // For rows of `width` that kernels may overrun by a block.
  ScratchRows add_padded_rows(size_t width, size_t rows);
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

class CpuPlan : public Plan {
 public:
  void start(std::span<const FrameBuffer> frames, std::span<uint8_t> tensor) final;
  size_t bytes() const final { return bytes_in(scratch_) + table_bytes(); }

 protected:
  using Frames = std::span<const FrameBuffer>;

  explicit CpuPlan(const PlanInputs& inputs);

  // At least one camera has a frame.
  virtual void run(Frames frames, uint8_t* tensor) = 0;
  virtual size_t table_bytes() const = 0;

  // Ends a constructor, once `scratch_layout_` is whole.
  void allocate_scratch();

  int threads() const { return threads_; }

  // Calls `task(first, end, workspace)` for ranges that make up 0 to `count`, on several threads if that pays.
  template <typename Task>
  void share(int count, uint8_t* tensor, const Task& task) {
    if (threads_ == 1) return task(0, count, workspace(0, tensor));
    const int ranges = std::min(count, kRangesPerThread * threads_);
    pool_.for_each(ranges, [&](int range, int thread) {
      task(count * range / ranges, count * (range + 1) / ranges, workspace(thread, tensor));
    });
  }

  // In place, on `count` bytes of each channel and up to kStripRows - 1 more.
  void change_color(ColorChange change, const Rows& rows, size_t count) const;

  const Kernels& kernels_;
  const std::vector<FrameLayout> layouts_;
  const TensorFormat format_;
  const RowWriter writer_;
  ScratchLayout scratch_layout_;

 private:
  // Enough to make up for a thread that starts late; each range begins with no memory asked for.
  static constexpr int kRangesPerThread = 4;

  struct alignas(kLineBytes) CacheLine {
    uint8_t bytes[kLineBytes];
  };

  Workspace workspace(int thread, uint8_t* tensor) {
    return {tensor, reinterpret_cast<uint8_t*>(scratch_.data()) + thread * scratch_layout_.bytes()};
  }

  WorkerPool& pool_;
  const int threads_;
  const RgbFromYuv rgb_from_yuv_{format_.color};
  const YuvFromRgb yuv_from_rgb_{format_.color};
  std::vector<CacheLine> scratch_;
};

}  // namespace camwarp::cpu
