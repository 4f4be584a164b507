#pragma once

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "common/clock.h"
#include "common/error.h"
#include "selfdrive/pipeline/types.h"

namespace camwarp {

// What one turn of the daemon's loop waits for. It is filled anew for each turn, in the same storage.
class WaitSet {
 public:
  void clear() {
    fds_.clear();
    deadline_ns_ = kNever;
  }
  void add_fd(int fd) {
    if (fd >= 0) fds_.push_back({.fd = fd, .events = POLLIN});
  }
  void add_deadline(int64_t time_ns) { deadline_ns_ = std::min(deadline_ns_, time_ns); }

  void wait(int64_t now_ns) {
    const int64_t wait_ns = std::max(deadline_ns_, now_ns) - now_ns;
    const timespec timeout{.tv_sec = wait_ns / kNsPerSecond, .tv_nsec = wait_ns % kNsPerSecond};
    if (::ppoll(fds_.data(), fds_.size(), &timeout, nullptr) < 0 && errno != EINTR) throw_errno("cannot wait for work");
  }

  bool is_ready(int fd) const {
    return std::ranges::any_of(fds_, [&](const pollfd& entry) { return entry.fd == fd && entry.revents != 0; });
  }

 private:
  std::vector<pollfd> fds_;
  int64_t deadline_ns_ = kNever;
};

}  // namespace camwarp
