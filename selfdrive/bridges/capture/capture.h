#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "msgs/bus.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

struct CaptureOptions {
  std::vector<std::string> cameras;  // Sources of the rig. With none, all that have a `v4l2` key.
  bool wait = false;                 // For a camera that is absent or busy at the start, in place of refusing.
};

// Publishes the rig's V4L2 cameras, each on a thread of its own, until `stop`. One that is unplugged, fails or stalls
// is opened again. Throws InputError if a camera cannot give what the rig asks.
void capture(const Bus& bus, const Rig& rig, const CaptureOptions& options, std::stop_token stop);

}  // namespace camwarp
