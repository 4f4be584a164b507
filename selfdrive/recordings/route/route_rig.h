#pragma once

#include <optional>

#include "selfdrive/recordings/route/openpilot_log.h"
#include "selfdrive/rig/openpilot_rigs.h"

namespace camwarp {

// A ready-made rig, by default that of the logged device, with just the cameras that the route has video of, and scaled
// intrinsics if that is qcamera.ts. Where the car had a wide camera whose video is not there, it has no `big_img`.
// Throws InputError if no log can be read, or for a sensor that openpilot's camera table lacks.
OpenpilotRig fit_to_route(const RouteFiles& route, std::optional<OpenpilotRig> wanted = std::nullopt);

// The full-size road video if any segment has it, otherwise qcamera.ts.
openpilot::Video road_video(const RouteFiles& route);

}  // namespace camwarp
