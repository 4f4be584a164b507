// openpilot's rlog and qlog: raw, bzip2 or zstd. The reader promises never to throw for bad bytes.

#include <cmath>

#include "selfdrive/recordings/route/openpilot_log.h"
#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace camwarp;
  const OpenpilotLog log = parse_openpilot_log({data, size});
  for (const TimedCalibration& timed : log.calibrations) {
    for (const double angle : timed.calibration.rpy_rad) require(std::isfinite(angle));
  }
  return 0;
}
