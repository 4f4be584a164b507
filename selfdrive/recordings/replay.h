#pragma once

#include <optional>

#include "msgs/bus.h"
#include "selfdrive/recordings/recording.h"

namespace camwarp {

struct ReplayOptions {
  RecordingOptions input;  // Its `rate_hz` also sets the pace.
  std::optional<double> speed;
  bool lossless = false;  // With no rate or speed, as fast as the readers take it.
  double timeout_s = 60;  // Of each wait for the daemon or a reader.
};

// Both return how many they published, at the end or soon after stop_signalled().

// Publishes frames and calibrations to a daemon.
int64_t replay_frames(const Bus& bus, const ReplayOptions& options);
// Publishes a log's tensors in the daemon's place.
int64_t replay_tensors(const Bus& bus, const ReplayOptions& options);

}  // namespace camwarp
