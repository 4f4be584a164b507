#pragma once

#include <algorithm>

#include "common/clock.h"
#include "common/fd.h"
#include "msgs/bus.h"

namespace camwarp {

class Deadline {
 public:
  explicit Deadline(Timeout timeout)
      : end_ns_(boottime_ns() + std::clamp<int64_t>(timeout.count(), 0, kLongestMs) * kNsPerMs) {}

  // Rounded up, so that waiting for it reaches the deadline.
  Timeout left() const { return Timeout(std::max<int64_t>(0, end_ns_ - boottime_ns() + kNsPerMs - 1) / kNsPerMs); }
  // Sleeps until `fd` is readable, or for `at_most`. False if the deadline had passed, or a signal handler ran.
  bool wait(int fd, Timeout at_most = std::chrono::hours(1)) const;

 private:
  static constexpr int64_t kLongestMs = int64_t{1} << 40;

  int64_t end_ns_;
};

// One descriptor that is readable while any watched one is, or while it is raised. ZeroMQ's own descriptor signals
// only changes, which callers should not have to know.
class Readiness {
 public:
  Readiness();

  int fd() const { return epoll_.get(); }
  void watch(int fd);
  void unwatch(int fd);
  void set_raised(bool raised);

 private:
  UniqueFd epoll_;
  UniqueFd flag_;
  bool raised_ = false;
};

}  // namespace camwarp
