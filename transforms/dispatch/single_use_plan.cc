#include "transforms/dispatch/single_use_plan.h"

#include "transforms/cpu/cpu_backend.h"
#include "transforms/geometry/map_pass.h"

namespace camwarp {

std::unique_ptr<Plan> make_single_use_plan(Backend& backend, std::span<const CameraModel> cameras,
                                           std::span<const FrameLayout> layouts, const View& view,
                                           const Sampling& sampling, const TensorFormat& format) {
  if (cameras.size() != 1 || layouts.size() != 1) return nullptr;
  format.check();
  layouts[0].check(kMaxFrameBytes);
  const std::optional<PerspectiveMap> map = make_perspective_map(cameras[0], layouts[0].format, view, sampling, format);
  return map ? cpu::plan_if_cpu(backend, *map, layouts[0], format) : nullptr;
}

}  // namespace camwarp
