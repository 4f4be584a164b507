#pragma once

// camwarp's own logs, as play/open.cc takes each format.

#include <filesystem>
#include <memory>

#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/summary.h"

namespace camwarp {

// Its frames, from the beginning.
std::unique_ptr<Recording> open_log_recording(const RecordingOptions& options);
Summary summarize_log(const std::filesystem::path& path);
// Its first.
RigText rig_of_log(const std::filesystem::path& path);
// Whether it was recorded without --with-frames.
bool log_lacks_frames(const std::filesystem::path& path);

}  // namespace camwarp
