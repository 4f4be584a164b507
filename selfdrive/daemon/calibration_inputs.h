#pragma once

#include <optional>
#include <string>
#include <vector>

#include "msgs/calibrations.h"
#include "selfdrive/daemon/calibration_store.h"
#include "selfdrive/daemon/wait_set.h"
#include "selfdrive/pipeline/pipeline.h"
#include "selfdrive/sources/openpilot/calibration_feed.h"

namespace camwarp {

// Carries calibrations from the bus and from openpilot into the pipeline.
class CalibrationInputs {
 public:
  CalibrationInputs(const Bus& bus, const Rig& rig, CalibrationStore& store);

  void switch_to(const Rig& rig);
  void add_to(WaitSet& waits) const;
  // With `waits`, looks only where that saw something.
  void pull(Pipeline& pipeline, int64_t now_ns, const WaitSet* waits = nullptr);
  void apply(Pipeline& pipeline, const Calibration& calibration, CalibrationStore::Origin origin);

  // Adds the counts of what was rejected and, for a while, the latest cause.
  void report(int64_t now_ns, Status& status);

 private:
  void follow_openpilot(const Rig& rig);

  CalibrationStore& store_;
  CalibrationSubscriber subscriber_;
  std::vector<std::string> openpilot_cameras_;
  std::optional<openpilot::CalibrationFeed> openpilot_;

  uint64_t refused_ = 0;  // By the pipeline.
  std::string last_error_;
  std::array<uint64_t, 3> reported_{};
  std::string warning_;
  int64_t warning_ends_ns_ = 0;
};

}  // namespace camwarp
