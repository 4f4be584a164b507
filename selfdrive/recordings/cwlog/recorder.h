#pragma once

#include <optional>
#include <stop_token>

#include "msgs/bus.h"
#include "selfdrive/recordings/cwlog/log_writer.h"
#include "selfdrive/recordings/tensor_reader.h"

namespace camwarp {

struct RecorderOptions {
  bool with_frames = false;
  std::optional<int64_t> frames;  // Stop once each output has this many tensors.
  std::optional<double> seconds;  // Stop this long after the daemon was first seen.
  std::stop_token stop;
  OnHeadway on_headway;
};

// Records the bus until a limit is reached, a lossless replay ends, or a stop is requested; then closes `log`. It
// follows the daemon through reloads and restarts, and holds up nothing but a lossless replay.
void record_bus(const Bus& bus, const RecorderOptions& options, LogWriter& log);

}  // namespace camwarp
