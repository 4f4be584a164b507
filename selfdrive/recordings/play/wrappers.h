#pragma once

// What can be done to a recording of any format.

#include <functional>
#include <memory>
#include <stop_token>

#include "selfdrive/recordings/recording.h"

namespace camwarp {

// Marks the frames before `options.start` as warm-up.
std::unique_ptr<Recording> from_start(std::unique_ptr<Recording> recording, const RecordingOptions& options);
// Ends each source after that many frames, warm-up aside.
std::unique_ptr<Recording> first_frames(std::unique_ptr<Recording> recording, int64_t frames);
// Plays what `open` returns over and over. Its rig must not change.
std::unique_ptr<Recording> looped(std::function<std::unique_ptr<Recording>()> open);
std::unique_ptr<Recording> until_stop(std::unique_ptr<Recording> recording, std::stop_token stop);
// The same items, read and decoded a few ahead on a thread of their own, if the recording allows it.
std::unique_ptr<Recording> read_ahead(std::unique_ptr<Recording> recording);

}  // namespace camwarp
