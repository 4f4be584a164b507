#pragma once

// Opens a recording of any format.

#include <filesystem>
#include <memory>
#include <string_view>

#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/summary.h"
#include "selfdrive/recordings/tensor_reader.h"

namespace camwarp {

// These all throw InputError, naming the cause and the way out, if there is nothing to read.

std::unique_ptr<Recording> open_recording(const RecordingOptions& options);

// The tensors that `camwarp warp` writes: those that a log holds if has_only_tensors() or `recorded`, otherwise those
// that the frames make on `backend`.
std::unique_ptr<TensorReader> open_tensors(const RecordingOptions& options, bool recorded = false,
                                           std::string_view backend = "cpu");
// Whether `options` name a log without frames, and no rig of their own.
bool has_only_tensors(const RecordingOptions& options);

// Of a log, a route, or one log file of a route. Decodes no video or tensor.
Summary summarize(const std::filesystem::path& path);
// The rig that a log or route brings.
RigText recorded_rig(const std::filesystem::path& path);

enum class RecordingKind : uint8_t {
  kLog,
  kBag,    // ROS 1, sqlite3 or MCAP: a file or its folder. Only the Python package reads these.
  kRoute,  // By its name alone, and anything that is no file.
  kOther,  // A file of none of these kinds: perhaps video.
};
RecordingKind kind_of_recording(const std::filesystem::path& path);

}  // namespace camwarp
