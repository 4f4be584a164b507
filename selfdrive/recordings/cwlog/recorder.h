#pragma once

#include <optional>
#include <string>

#include "msgs/bus.h"
#include "selfdrive/recordings/cwlog/log_writer.h"

namespace camwarp {

struct RecorderOptions {
  bool with_frames = false;
  std::optional<int64_t> frames;  // Stop once each output has this many tensors.
  std::optional<double> seconds;  // Stop this long after the daemon was first seen.
};

// Records the bus until a limit is reached, a lossless replay ends, or stop_signalled(); then closes `log`. It follows
// the daemon through reloads and restarts, and holds up nothing but a lossless replay.
void record_bus(const Bus& bus, const RecorderOptions& options, LogWriter& log);

}  // namespace camwarp
