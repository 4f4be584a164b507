#pragma once

#include <memory>

#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// Plays `options.inputs` from their beginning.
std::unique_ptr<Recording> open_file_recording(const RecordingOptions& options);

VideoOptions video_options(const Rig& rig, int source, const RecordingOptions& options);

}  // namespace camwarp
