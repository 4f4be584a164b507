#pragma once

#include <memory>

#include "selfdrive/sources/frame_feed.h"

namespace camwarp::openpilot {

// Frames from a VisionIPC server such as camerad, uncopied, through its starts and restarts.
std::unique_ptr<FrameFeed> make_vision_feed(const VisionIpcSource& source);

}  // namespace camwarp::openpilot
