#pragma once

#include "selfdrive/recordings/route/openpilot_log.h"
#include "selfdrive/rig/openpilot_rigs.h"

namespace camwarp {

// The row of openpilot's camera table that a log's sensor picks. Throws InputError for a sensor that has none.
OpenpilotDevice logged_device(const OpenpilotLog& log);

// `rig` with just the cameras that the route has video of, and scaled intrinsics if that is qcamera.ts.
RigText fit_to_route(OpenpilotRig rig, const RouteFiles& route);

// The full-size road video if any segment has it, otherwise qcamera.ts.
openpilot::Video road_video(const RouteFiles& route);

// The first of the route's logs that names a sensor or is whole. Throws InputError if none can be read.
OpenpilotLog first_log(const RouteFiles& route);

}  // namespace camwarp
