#include <cmath>
#include <filesystem>

#include "common/files.h"
#include "common/flags.h"
#include "common/log.h"
#include "common/stop_signal.h"
#include "selfdrive/bridges/ros/bridge.h"

namespace camwarp::ros {
namespace {

void write_rig(const std::string& path, const BridgeOptions& options, double listen_s) {
  if (std::filesystem::exists(path)) refuse("{} exists, and is not replaced. Name a new file.", path);
  AtomicFile file(path);
  const StartingRig rig = survey_network(options, Timeout(std::lround(listen_s * 1000)), catch_stop_signals());
  for (const std::string& warning : rig.warnings) log_warning("{}", warning);
  file.append(rig.yaml);
  file.commit();
  log_info("wrote {}", path);
}

int run(int argc, char** argv) {
  std::string config, bus, new_rig;
  double listen_s = 5;
  BridgeOptions options;
  Flags flags("camwarp-ros", "Carry ROS 2 cameras to camwarpd, and its pictures and health back");
  const Flag rig = flags.add("--config", "RIG", &config, "The rig file, whose cameras have `ros` keys");
  flags.add("--bus", "DIR", &bus, kBusHelp);
  flags.add("--output", "NAME", &options.outputs, "Publish these outputs as Image and CameraInfo").needs(rig);
  flags.add("--node", "NAME", &options.node, "The node's name, which begins its topics (default: camwarp)");
  flags.add("--vehicle-frame", "FRAME", &options.vehicle_frame, "The tf frame that the rig's poses are in");
  const Flag writes =
      flags.add("--write-rig", "FILE", &new_rig, "Instead, write a rig for the cameras that are heard").excludes(rig);
  flags.add("--listen", "SECONDS", &listen_s, "How long --write-rig listens (default: 5)")
      .within(0.1, 3600)
      .needs(writes);
  if (!flags.parse(argc, argv)) return 0;

  if (!new_rig.empty()) {
    write_rig(new_rig, options, listen_s);
  } else if (!config.empty()) {
    run_bridge(Bus(bus), load_rig(config), options, catch_stop_signals());
  } else {
    refuse("give --config RIG, or --write-rig FILE to make one");
  }
  return 0;
}

}  // namespace
}  // namespace camwarp::ros

int main(int argc, char** argv) {
  return camwarp::run_main("camwarp-ros", [&] { return camwarp::ros::run(argc, argv); });
}
