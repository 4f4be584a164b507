#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "selfdrive/daemon/inputs.h"
#include "selfdrive/daemon/outputs.h"

namespace camwarp {

// Only kRunning is healthy.
enum class CameraState { kWaiting, kRunning, kDropping, kFrozen, kMisdated, kStalled, kGone, kEnded };

// Judges cameras and outputs by what has happened since the last time that it was asked.
class Health {
 public:
  Health(const Pipeline& pipeline, const Inputs& inputs, const Outputs& outputs, int64_t now_ns);

  // Fills `status.cameras`, except for their calibration_state, and `status.outputs`, and adds the cameras' warnings.
  void report(int64_t now_ns, Status& status);

 private:
  struct SourceTotals {
    SourceStats pipeline;
    StreamCounts feed;
  };

  struct Verdict {
    CameraState state;
    std::string problem;
  };

  CameraStatus describe_source(int source, int64_t now_ns) const;
  Verdict judge_source(int source, const SourceTotals& now, const CameraStatus& camera) const;
  void warn_of_source(int source, int64_t now_ns);
  std::string why_stale(int source) const;
  int64_t max_age_ns(int source) const;
  std::string why_dropped(int source, const SourceTotals& now) const;
  OutputStatus judge_output(size_t index, int64_t now_ns, const std::vector<CameraStatus>& sources) const;
  bool is_out_of_step(const std::vector<int>& sources) const;
  bool loses_history(size_t index) const;
  int64_t silence_limit_ns(int source) const;
  double rate_hz(uint64_t count, int64_t now_ns) const;
  void take_totals(int64_t now_ns);

  const Pipeline& pipeline_;
  const Inputs& inputs_;
  const Outputs& outputs_;
  int64_t since_ns_ = 0;
  std::vector<SourceTotals> sources_before_;
  std::vector<uint64_t> tensors_before_;
  std::map<std::string, int64_t> warnings_until_ns_;
};

}  // namespace camwarp
