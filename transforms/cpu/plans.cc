#include "transforms/cpu/plans.h"

#include <utility>

#include "transforms/sampling.h"

namespace camwarp::cpu {
namespace {

// Below this an output takes about as long as waking a thread.
constexpr size_t kLeastSharedPixels = 200'000;

}  // namespace

Recipe::Recipe(Layout layout, TensorGrid grid, bool as_rgb) {
  const bool is_chroma = grid == TensorGrid::kHalfChroma;
  if (as_rgb) {
    reads.push_back({is_chroma, 0, 3});
  } else {
    if (!is_chroma) reads.push_back({false, 0, 1});
    if (is_chroma || is_rgb(layout)) reads.push_back({true, 1, 3});
  }
  if (as_rgb != is_rgb(layout)) change = as_rgb ? ColorChange::kToYuv : ColorChange::kToRgb;
}

std::vector<TensorGrid> grids_of(Layout layout) {
  if (halves_chroma(layout)) return {TensorGrid::kPixels, TensorGrid::kHalfChroma};
  return {TensorGrid::kPixels};
}

size_t ScratchLayout::add(size_t bytes) { return std::exchange(bytes_, bytes_ + rounded_up(bytes, kLineBytes)); }

ScratchRows ScratchLayout::add_rows(size_t pitch, size_t rows) {
  const size_t distance = rounded_up(pitch * rows, kLineBytes);
  return {add(3 * distance), static_cast<ptrdiff_t>(distance), static_cast<ptrdiff_t>(pitch)};
}

// With an odd number of lines in a row, the rows of a strip fall into different sets of the cache.
ScratchRows ScratchLayout::add_padded_rows(size_t width, size_t rows) {
  return add_rows(rounded_up(width + kFilterBlock, kLineBytes) | kLineBytes, rows);
}

CpuPlan::CpuPlan(const PlanInputs& inputs)
    : kernels_(inputs.kernels),
      layouts_(inputs.layouts.begin(), inputs.layouts.end()),
      format_(inputs.format),
      writer_(kernels_, format_),
      pool_(inputs.pool),
      threads_(format_.size.area() >= kLeastSharedPixels ? pool_.threads() : 1) {
  scratch_layout_.add(writer_.temporary_bytes());
}

void CpuPlan::allocate_scratch() { scratch_.resize(threads_ * scratch_layout_.bytes() / sizeof(CacheLine)); }

void CpuPlan::start(Frames frames, std::span<uint8_t> tensor) {
  check_buffers(layouts_, format_, frames, tensor);
  if (std::ranges::any_of(frames, [](const FrameBuffer& frame) { return !frame.bytes.empty(); })) {
    return run(frames, tensor.data());
  }
  const Workspace work = workspace(0, tensor.data());
  writer_.write_blank(TensorGrid::kPixels, 0, format_.size.height, work);
  if (halves_chroma(format_.layout)) writer_.write_blank(TensorGrid::kHalfChroma, 0, format_.size.height / 2, work);
}

void CpuPlan::change_color(ColorChange change, const Rows& rows, size_t count) const {
  if (change == ColorChange::kToRgb) kernels_.strips.to_rgb(rgb_from_yuv_, count, rows.first, rows.distance);
  if (change == ColorChange::kToYuv) kernels_.strips.to_yuv(yuv_from_rgb_, count, rows.first, rows.distance);
}

}  // namespace camwarp::cpu
