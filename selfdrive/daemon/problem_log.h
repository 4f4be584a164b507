#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "msgs/messages.h"
#include "selfdrive/pipeline/time_math.h"

namespace camwarp {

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
