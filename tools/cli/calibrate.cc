#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/flags.h"
#include "common/log.h"
#include "msgs/calibrations.h"
#include "msgs/status.h"
#include "selfdrive/pipeline/pose_check.h"
#include "selfdrive/pipeline/types.h"
#include "selfdrive/rig/running_rig.h"
#include "tools/cli/command.h"
#include "transforms/geometry/linear.h"

namespace camwarp {
namespace {

std::array<double, 3> three_numbers(std::string_view flag, const std::vector<double>& values) {
  if (values.size() != 3) refuse("{} takes three numbers, such as 0,1.2,-0.5, not {}", flag, values.size());
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
    refuse("{} has a value that is not a finite number", flag);
  }
  return {values[0], values[1], values[2]};
}

bool wait_for_status(StatusSubscriber& daemon) {
  while (!daemon.status() || !daemon.rig()) {
    if (daemon.next(kStatusLifetime) == StatusSubscriber::Update::kNone) return false;
  }
  return true;
}

// The daemon would reject the same, but could not tell the sender.
void check_with_daemon(const StatusSubscriber& daemon, Calibration calibration, bool is_reset) {
  const Rig rig = rig_of(*daemon.rig());
  std::vector<std::string> names;
  std::vector<Calibration> in_use;
  for (const CameraStatus& camera : daemon.status()->cameras) {
    names.push_back(camera.name);
    in_use.push_back(camera.calibration);
    if (camera.name == calibration.camera && !calibration.position_m)
      calibration.position_m = camera.calibration.position_m;
  }
  if (rig.find_camera(calibration.camera) < 0) {
    refuse("the daemon has no camera \"{}\". It has: {}.", calibration.camera, fmt::join(names, ", "));
  }
  calibration.id = random_id();
  if (!is_reset) check_pose(rig, calibration, in_use);
}

constexpr const char* kCalibrateSummary = "Send a camera's pose to the daemon";

int run_calibrate(int argc, char** argv) {
  std::string bus_directory;
  std::vector<std::string> cameras;
  std::vector<double> rpy_deg, openpilot_rpy, position_m;
  std::optional<int64_t> from_capture_ns;
  bool reset = false;
  Flags flags("camwarp calibrate", kCalibrateSummary);
  flags.add("--bus", "DIR", &bus_directory, kBusHelp);
  flags.add("--camera", "NAME", &cameras, "The camera, or several that share the pose", Flags::Need::kRequired);
  flags.add("--rpy-deg", "R,P,Y", &rpy_deg, "Roll, pitch (positive looks down) and yaw (positive looks left)");
  flags.add("--openpilot-rpy", "R,P,Y", &openpilot_rpy, "Instead: openpilot's rpyCalib, in radians");
  flags.add("--position-m", "X,Y,Z", &position_m, "Forward, left and up (default: as it is)");
  flags.add("--from-capture-ns", "NS", &from_capture_ns, "Hold from this capture time on (default: at once)");
  flags.add("--reset", "", &reset, "Instead: go back to the rig's pose, and forget the saved one");
  if (!flags.parse(argc, argv)) return 0;

  if (reset && (!rpy_deg.empty() || !openpilot_rpy.empty() || !position_m.empty() || from_capture_ns))
    refuse("--reset takes no pose");
  if (!reset && rpy_deg.empty() == openpilot_rpy.empty())
    refuse("give the angles with either --rpy-deg or --openpilot-rpy");
  Calibration calibration;
  if (!openpilot_rpy.empty()) {
    calibration = openpilot_calibration("", three_numbers("--openpilot-rpy", openpilot_rpy));
  } else if (!rpy_deg.empty()) {
    std::ranges::transform(three_numbers("--rpy-deg", rpy_deg), calibration.rpy_rad.begin(), rad_from_deg);
  }
  calibration.from_capture_ns = from_capture_ns.value_or(kAtOnce);
  if (!position_m.empty()) calibration.position_m = three_numbers("--position-m", position_m);

  const Bus bus(bus_directory);
  StatusSubscriber daemon(bus);
  const bool has_daemon = bus.has_daemon();
  const bool answers = has_daemon && wait_for_status(daemon);
  for (const std::string& camera : cameras) {
    calibration.camera = camera;
    if (answers) check_with_daemon(daemon, calibration, reset);
  }

  CalibrationPublisher publisher(bus);
  for (const std::string& camera : cameras) {
    calibration.camera = camera;
    if (reset) {
      publisher.reset(camera);
      fmt::print("camera {}: back to the rig's pose\n", camera);
    } else {
      fmt::print("camera {}: sent calibration {}\n", camera, publisher.publish(calibration));
    }
  }
  if (!answers) {
    log_info("{} on {}; the pose stays there until one takes it",
             has_daemon ? "no daemon answers" : "no daemon is running", bus.directory().string());
  }
  return 0;
}

const Command kCalibrate("calibrate", kCalibrateSummary, run_calibrate);

}  // namespace
}  // namespace camwarp
