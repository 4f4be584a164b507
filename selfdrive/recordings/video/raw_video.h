#pragma once

#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// A raw file's extension is the name of its format, in any letter case; `-`, .yuv and .raw have the camera's. Nothing
// for any other name. Throws InputError where the name leaves the format in doubt.
std::optional<PixelFormat> raw_format_of(const std::string& name, const VideoOptions& options);

// Of one frame in a raw file. Throws InputError if `stride` is neither 0 nor as long as a row.
FrameLayout raw_layout(Size size, PixelFormat format, size_t stride);
// With the padding of its last row.
size_t raw_frame_bytes(const FrameLayout& layout);

// Reads frames that follow each other with no header. Null if `name` is not that of a raw file or `-`.
std::unique_ptr<VideoReader> open_raw_video(const std::string& name, const VideoOptions& options);

}  // namespace camwarp
