#pragma once

#include <span>

#include "msgs/messages.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

// Throws InputError if the calibration is for no camera of the rig, is not finite, or would leave an output with no
// picture. The other cameras have the poses `in_use`, or else the rig's.
void check_pose(const Rig& rig, const Calibration& calibration, std::span<const Calibration> in_use = {});

}  // namespace camwarp
