// Calibration files of every format, with and without the rig's answers to what they leave open.

#include "common/error.h"
#include "selfdrive/rig/calibration_file.h"
#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace camwarp;
  for (const CalibrationChoice& choice : {CalibrationChoice{}, CalibrationChoice{LensModel::kFisheye, "0"}}) {
    try {
      const CalibratedCamera camera = read_calibration("camera.yaml", as_text(data, size), choice);
      require(!camera.size || (camera.size->width > 0 && camera.size->height > 0));
      require(!camera.pose || camera.pose->is_valid());
      break;
    } catch (const InputError&) {
    }
  }
  return 0;
}
