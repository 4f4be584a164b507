#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "selfdrive/rig/rig.h"

namespace camwarp {

// Of one output's part. `present` is a single number.
std::vector<int64_t> side_shape(SideKind kind);

// The matrices that an output's side tensors and its set's hold; zeros if they hold none. `poses` is as for
// output_cameras().
ViewMatrices side_matrices(const Rig& rig, const RigOutput& output, const View& view, std::span<const Pose> poses);

// Fills one output's part of a side tensor. Does not allocate.
void write_side_part(SideKind kind, const ViewMatrices& matrices, bool is_present, std::span<uint8_t> part);

}  // namespace camwarp
