#include "selfdrive/recordings/replay.h"

#include "common/error.h"
#include "common/flags.h"
#include "common/stop_signal.h"
#include "selfdrive/recordings/cwlog/recorded_tensors.h"
#include "tools/cli/command.h"

namespace camwarp {
namespace {

constexpr const char* kSummary = "Publish frames from video, a camera, a log or a route; or a log's tensors";

int run_replay(int argc, char** argv) {
  ReplayOptions options;
  std::string bus;
  bool tensors = false;
  Flags flags("camwarp replay", kSummary);
  options.input.add_flags(flags);
  flags.add("--bus", "DIR", &bus, kBusHelp);
  flags.add("--frames", "N", &options.input.frames, "Stop after N frames of each camera");
  flags.add("--speed", "FACTOR", &options.speed, "Play this many times as fast as it was recorded");
  flags.add("--lossless", "", &options.lossless,
            "Wait for the daemon and for consumers that save, so that none drops a frame");
  flags.add("--loop", "", &options.input.loop, "Begin again at the end");
  flags.add("--tensors", "", &tensors, "Publish a log's recorded tensors, in the daemon's place");
  flags.add("--timeout", "SECONDS", &options.timeout_s, "The longest wait for the daemon or a reader (default: 60)");
  if (!flags.parse(argc, argv)) return 0;
  options.input.check();
  if (options.speed && options.input.rate_hz) refuse("give --rate or --speed, not both");
  if (options.speed && !(*options.speed >= 1e-3 && *options.speed <= 1e6))
    refuse("--speed must be from 0.001 to 1000000");
  if (!(options.timeout_s > 0)) refuse("--timeout must be more than 0");

  if (!tensors && options.input.config.empty() && is_log_without_frames(options.input.path)) {
    log_info("{} holds no frames, so its tensors are published in the daemon's place", options.input.path);
    tensors = true;
  }
  catch_stop_signals();
  const int64_t count = (tensors ? replay_tensors : replay_frames)(Bus(bus), options);
  fmt::print("published {} {}\n", count, tensors ? "tensors" : "frames");
  return 0;
}

const Command kReplay("replay", kSummary, run_replay);

}  // namespace
}  // namespace camwarp
