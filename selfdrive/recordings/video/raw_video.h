#pragma once

#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// Reads tightly packed frames. Null if `name` is not that of a raw file or `-`.
std::unique_ptr<VideoReader> open_raw_video(const std::string& name, const VideoOptions& options);

}  // namespace camwarp
