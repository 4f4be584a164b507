#pragma once

// openpilot's routes, as play/open.cc takes each format. A path is as find_route() takes it.

#include <filesystem>
#include <memory>

#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/summary.h"

namespace camwarp {

// It finds `segment` and `start` itself, so that it need not decode all that comes before.
std::unique_ptr<Recording> open_route_recording(const RecordingOptions& options);
// `path` may also be one log file, of any name.
Summary summarize_route(const std::filesystem::path& path);
RigText rig_of_route(const std::filesystem::path& path);

}  // namespace camwarp
