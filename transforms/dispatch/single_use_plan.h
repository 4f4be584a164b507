#pragma once

#include <memory>
#include <span>

#include "transforms/backend.h"
#include "transforms/geometry/make_map.h"

namespace [[gnu::visibility("default")]] camwarp {

// For a pose or a matrix that changes with every frame. The plan has the bytes of make_reads() and make_plan(), takes
// microseconds to make, and is slower than theirs to run. It may be started any number of times.
//
// Returns null unless `backend` is `cpu` and the output is one homography of one camera, with one read a sample.
std::unique_ptr<Plan> make_single_use_plan(Backend& backend, std::span<const CameraModel> cameras,
                                           std::span<const FrameLayout> layouts, const View& view,
                                           const Sampling& sampling, const TensorFormat& format);

}  // namespace camwarp
