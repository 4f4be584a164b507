#pragma once

#include <memory>
#include <string>

#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// Opens a camera such as /dev/video0. Its frames' capture times are on the clock of boottime_ns().
using OpenDevice = std::unique_ptr<VideoReader> (*)(const std::string& device, const VideoOptions&, Problems&);

// Plays `options.inputs` from their beginning.
std::unique_ptr<Recording> open_file_recording(const RecordingOptions& options, OpenDevice open_device = nullptr);

VideoOptions video_options(const Rig& rig, int source, const RecordingOptions& options);

}  // namespace camwarp
