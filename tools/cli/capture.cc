#include "selfdrive/bridges/capture/capture.h"

#include "common/flags.h"
#include "common/stop_signal.h"
#include "tools/cli/command.h"

namespace camwarp {
namespace {

constexpr const char* kSummary = "Publish the rig's V4L2 cameras";

int run_capture(int argc, char** argv) {
  std::string config, bus;
  CaptureOptions options;
  Flags flags("camwarp capture", kSummary);
  flags.add("--config", "RIG", &config, "The rig file, whose cameras have `v4l2` keys", Flags::Need::kRequired);
  flags.add("--bus", "DIR", &bus, kBusHelp);
  flags.add("--camera", "NAME", &options.cameras, "Only these cameras");
  flags.add("--wait", "", &options.wait, "Wait for a camera that is absent or busy at the start");
  if (!flags.parse(argc, argv)) return 0;
  const Rig rig = load_rig(config);
  capture(Bus(bus), rig, options, catch_stop_signals());
  return 0;
}

const Command kCapture("capture", kSummary, run_capture);

}  // namespace
}  // namespace camwarp
