#pragma once

#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// Reads one image for each frame. Null if `names` are not images, in any of the ways that list_images() knows.
std::unique_ptr<VideoReader> open_image_series(std::span<const std::string> names, const VideoOptions& options,
                                               Problems& problems);

}  // namespace camwarp
