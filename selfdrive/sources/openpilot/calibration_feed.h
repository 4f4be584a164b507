#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "selfdrive/sources/openpilot/events.h"
#include "selfdrive/sources/openpilot/msgq.h"

namespace camwarp::openpilot {

// calibrationd's results, from its queue.
class CalibrationFeed {
 public:
  CalibrationFeed();

  // When to call next().
  int64_t due_ns() const;
  // The newest, if it differs from the one before.
  std::optional<LiveCalibration> next(int64_t now_ns);

  uint64_t rejected() const { return rejected_; }
  const std::string& last_error() const { return last_error_; }

 private:
  void reject(std::string_view cause);

  MsgqReader queue_;
  std::vector<uint8_t> message_;
  std::optional<LiveCalibration> last_;
  uint64_t count_ = 0;
  int64_t polled_ns_ = 0;
  uint64_t rejected_ = 0;
  std::string last_error_;
};

}  // namespace camwarp::openpilot
