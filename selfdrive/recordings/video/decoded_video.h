#pragma once

#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// Reads a file, pipe or URL of encoded video.
std::unique_ptr<VideoReader> open_decoded_video(const std::string& name, const VideoOptions& options,
                                                Problems& problems);

}  // namespace camwarp
