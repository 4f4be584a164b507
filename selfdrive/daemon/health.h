#pragma once

#include <map>
#include <string>
#include <vector>

#include "selfdrive/daemon/inputs.h"
#include "selfdrive/daemon/outputs.h"
#include "selfdrive/pipeline/time_math.h"

namespace camwarp {

// Judges cameras and outputs by what has happened since the last time that it was asked.
class Health {
 public:
  Health(const Pipeline& pipeline, const Inputs& inputs, const Outputs& outputs, int64_t now_ns);

  // Fills `status.cameras`, except for their calibration_state, and `status.outputs`.
  void report(int64_t now_ns, Status& status);

 private:
  struct SourceTotals {
    SourceStats pipeline;
    StreamCounts feed;
  };

  CameraStatus judge_source(int source, int64_t now_ns) const;
  std::string why_dropped(int source, const SourceTotals& now) const;
  OutputStatus judge_output(size_t index, int64_t now_ns, const std::vector<CameraStatus>& sources) const;
  bool is_out_of_step(const std::vector<int>& sources) const;
  int64_t silence_limit_ns(int source) const;
  double rate_hz(uint64_t count, int64_t now_ns) const;
  void take_totals(int64_t now_ns);

  const Pipeline& pipeline_;
  const Inputs& inputs_;
  const Outputs& outputs_;
  int64_t since_ns_ = 0;
  std::vector<SourceTotals> sources_before_;
  std::vector<uint64_t> tensors_before_;
};

// Logs a status's problems and warnings as they come and go, each subject at a bounded rate.
class ProblemLog {
 public:
  void update(const Status& status, int64_t now_ns);
  // Logs at once a warning that the next status will have.
  void announce(const std::string& note);

 private:
  struct Subject {
    std::string logged;
    int64_t credit_ns = kLongAgo;  // A line is allowed while this is not ahead of the clock.
  };

  void update(const std::string& subject, const std::string& problem, int64_t now_ns);

  std::map<std::string, Subject> subjects_;
  std::vector<std::string> logged_notes_;
  Subject notes_;
};

}  // namespace camwarp
