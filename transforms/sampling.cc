#include "transforms/sampling.h"

#include "common/error.h"

namespace camwarp {
namespace {

void check_grid(const GridMap& grid, Size size, size_t cameras) {
  const size_t samples = size.area();
  if ((samples != 0 && grid.size != size) || grid.camera.size() != samples || grid.x32.size() != samples ||
      grid.y32.size() != samples ||
      (!grid.first_tap.empty() && (grid.first_tap.size() != samples + 1 || grid.first_tap.back() > grid.taps.size()))) {
    refuse("the map does not have the {}x{} samples that the tensor format needs", size.width, size.height);
  }
  // Adding one turns kNoCamera into 0.
  uint8_t highest = 0;
  for (const uint8_t camera : grid.camera) highest = std::max(highest, static_cast<uint8_t>(camera + 1));
  if (highest > cameras || std::ranges::any_of(grid.taps, [&](const Tap& tap) { return tap.camera >= cameras; })) {
    refuse("the map reads more cameras than the {} whose layouts are given", cameras);
  }
}

}  // namespace

void check_plan_inputs(const Map& map, std::span<const FrameLayout> layouts, const TensorFormat& format) {
  format.check();
  if (layouts.empty() || layouts.size() > kMaxCameras) {
    refuse("an output reads 1 to {} cameras, not {}", kMaxCameras, layouts.size());
  }
  for (const FrameLayout& layout : layouts) layout.check(kMaxFrameBytes);
  check_grid(map.luma, format.size, layouts.size());
  check_grid(map.chroma, format.chroma_grid(), layouts.size());
}

void check_buffers(std::span<const FrameLayout> layouts, const TensorFormat& format,
                   std::span<const FrameBuffer> frames, std::span<const uint8_t> tensor) {
  if (frames.size() != layouts.size()) refuse("the plan reads {} cameras, not {}", layouts.size(), frames.size());
  for (size_t camera = 0; camera < frames.size(); ++camera) {
    if (!frames[camera].bytes.empty()) layouts[camera].check(frames[camera].bytes.size());
  }
  if (tensor.size() < format.frame_bytes()) {
    refuse("the tensor needs {} bytes but its buffer has {}", format.frame_bytes(), tensor.size());
  }
  if (reinterpret_cast<uintptr_t>(tensor.data()) % element_bytes(format.dtype) != 0) {
    refuse("a {} tensor's buffer must be aligned to {} bytes", name_of(format.dtype), element_bytes(format.dtype));
  }
}

}  // namespace camwarp
