#pragma once

#include <cstdint>
#include <optional>

#include "msgs/bus.h"
#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/tensor_reader.h"

namespace camwarp {

struct ReplayOptions {
  RecordingOptions input;  // Its `rate_hz` also sets the pace, and its `stop` ends the replay.
  std::optional<double> speed;
  bool lossless = false;  // With no rate or speed, as fast as the readers take it.
  double timeout_s = 60;  // Of each wait for the daemon or a reader.
  OnHeadway on_headway;   // Called on the caller's thread.
};

// Both return how many they published.

// Publishes frames and calibrations to a daemon.
int64_t replay_frames(const Bus& bus, const ReplayOptions& options);
// Publishes a log's tensors in the daemon's place.
int64_t replay_tensors(const Bus& bus, const ReplayOptions& options);

}  // namespace camwarp
