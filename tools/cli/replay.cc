#include "selfdrive/recordings/play/replay.h"

#include "common/error.h"
#include "common/stop_signal.h"
#include "common/text.h"
#include "selfdrive/recordings/play/open.h"
#include "tools/cli/command.h"
#include "tools/cli/input_flags.h"
#include "tools/cli/progress.h"

namespace camwarp {
namespace {

constexpr const char* kSummary = "Publish frames from video, a camera, a log or a route; or a log's tensors";

int run_replay(int argc, char** argv) {
  ReplayOptions options;
  std::string bus;
  std::optional<int64_t> frames;
  bool loop = false, tensors = false;
  Flags flags("camwarp replay", kSummary);
  InputFlags input_flags(flags);
  flags.add("--bus", "DIR", &bus, kBusHelp);
  flags.add("--frames", "N", &frames, "Stop after N frames of each camera").at_least(1);
  flags.add("--speed", "FACTOR", &options.speed, "Play this many times as fast as it was recorded").within(1e-3, 1e6);
  flags.add("--lossless", "", &options.lossless,
            "Wait for the daemon and for consumers that save, so that none drops a frame");
  flags.add("--loop", "", &loop, "Begin again at the end");
  flags.add("--tensors", "", &tensors, "Publish a log's recorded tensors, in the daemon's place");
  flags.add("--timeout", "SECONDS", &options.timeout_s, "The longest wait for the daemon or a reader (default: 60)")
      .positive();
  if (!flags.parse(argc, argv)) return 0;
  options.input = input_flags.options();
  options.input.frames = frames;
  options.input.loop = loop;
  options.input.check();
  if (options.speed && options.input.rate_hz) refuse("give --rate or --speed, not both");

  if (!tensors && has_only_tensors(options.input)) {
    log_info("{} holds no frames, so its tensors are published in the daemon's place", options.input.path);
    tensors = true;
  }
  options.input.stop = catch_stop_signals();
  Progress progress;
  options.on_headway = progress.callback();
  const int64_t count = (tensors ? replay_tensors : replay_frames)(Bus(bus), options);
  progress.clear();
  fmt::print("published {}\n", counted(count, tensors ? "tensor" : "frame"));
  return 0;
}

const Command kReplay("replay", kSummary, run_replay);

}  // namespace
}  // namespace camwarp
