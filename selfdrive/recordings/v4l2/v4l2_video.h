#pragma once

#include <memory>
#include <string>

#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// A camera as `--input /dev/video0` reads it. Frames keep the driver's format and sequence numbers, and their capture
// times are boottime_ns(). A caller that falls behind misses frames. It ends, with a problem, if the camera fails.
std::unique_ptr<VideoReader> open_v4l2_video(const std::string& device, const VideoOptions& options,
                                             Problems& problems);

}  // namespace camwarp
