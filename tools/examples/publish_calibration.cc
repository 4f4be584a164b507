// A calibrator: sends one camera's pose, on the bus in $CAMWARP_BUS or the default one.
//
//   publish_calibration CAMERA ROLL PITCH YAW     (radians; positive pitch looks down, positive yaw left)

#include <iostream>
#include <string>

#include "msgs/calibrations.h"

int main(int argc, char** argv) try {
  if (argc != 5) {
    std::cerr << "Usage: publish_calibration CAMERA ROLL PITCH YAW\n";
    return 2;
  }
  // A real calibrator keeps its publisher and sends a few poses a second. The last one stays on the bus.
  camwarp::CalibrationPublisher calibrator{camwarp::Bus()};
  const uint64_t id =
      calibrator.publish({.camera = argv[1], .rpy_rad = {std::stod(argv[2]), std::stod(argv[3]), std::stod(argv[4])}});
  std::cout << "tensors made with this pose will name calibration " << id << '\n';
} catch (const std::exception& error) {
  std::cerr << "publish_calibration: " << error.what() << '\n';
  return 1;
}
