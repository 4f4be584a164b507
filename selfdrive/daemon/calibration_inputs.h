#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "msgs/calibrations.h"
#include "selfdrive/daemon/calibration_store.h"
#include "selfdrive/daemon/wait_set.h"
#include "selfdrive/pipeline/pipeline.h"
#include "selfdrive/sources/openpilot/calibration_feed.h"

namespace camwarp {

// Carries calibrations from the bus, from openpilot and from frames into the pipeline.
class CalibrationInputs {
 public:
  CalibrationInputs(const Bus& bus, std::filesystem::path state_directory);
  ~CalibrationInputs();

  // What the pipeline of a coming rig is to begin with. switch_to() that pipeline follows, unless the rig is refused.
  std::vector<Calibration> calibrations_for(const Rig& rig);
  void switch_to(Pipeline& pipeline, int64_t now_ns);

  void add_to(WaitSet& waits) const;
  // With `waits`, looks only where that saw something.
  void pull(Pipeline& pipeline, int64_t now_ns, const WaitSet* waits = nullptr);

  // The poses that have newly come with a source's frame. A new stream's first frame brings all that it has.
  void take_attached(Pipeline& pipeline, const std::string& source, std::span<const Calibration> attached,
                     bool is_new_stream);
  // Gives cameras their own poses back, but for those in `renewed`.
  void end_attached(Pipeline& pipeline, const std::string& source, std::span<const Calibration> renewed = {});
  // Whether, since this was last asked, a stream's poses have begun or ended, so that no live frame may be warped
  // until the plans have followed.
  bool take_change_of_owner() { return std::exchange(has_changed_owner_, false); }

  void on_in_use(const Calibration& calibration);
  // Writes the bus's and the state directory's files.
  void keep_if_due(int64_t now_ns);
  void save_if_due(int64_t now_ns) { store_.save_if_due(now_ns); }

  // Adds each camera's state, the count of what was rejected and, for a while, the latest cause.
  void report(int64_t now_ns, Status& status);
  std::string_view state_of(const std::string& camera) const { return store_.state_of(camera); }

 private:
  void follow_openpilot(const Rig& rig);
  void take_own(Pipeline& pipeline, const Calibration& heard, CalibrationStore::Origin origin);
  void reject(const std::string& cause, uint64_t count = 1);
  void write_kept();

  CalibrationStore store_;
  CalibrationSubscriber subscriber_;
  std::vector<std::string> openpilot_cameras_;
  std::unique_ptr<openpilot::CalibrationFeed> openpilot_;
  bool has_changed_owner_ = false;
  int64_t next_keep_ns_ = 0;
  std::string keep_warning_;

  uint64_t rejected_ = 0;
  uint64_t counted_of_bus_ = 0;
  uint64_t counted_of_openpilot_ = 0;
  uint64_t reported_ = 0;
  std::string last_error_;
  int64_t warning_ends_ns_ = 0;
};

}  // namespace camwarp
