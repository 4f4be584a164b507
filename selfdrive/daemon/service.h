#pragma once

// The daemon's dealings with the operating system and with systemd. Without systemd the notices go nowhere.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

// Turns SIGTERM, SIGINT and SIGHUP into a readable descriptor. Make it before any thread.
class Signals {
 public:
  enum class Request { kNone, kStop, kReload };

  Signals();

  int fd() const { return fd_.get(); }
  Request take();

 private:
  UniqueFd fd_;
};

// Lets other threads wake the loop.
class Doorbell {
 public:
  Doorbell();

  int fd() const { return fd_.get(); }
  void ring() const;
  void silence() const;

 private:
  UniqueFd fd_;
};

class Watchdog {
 public:
  Watchdog();

  int64_t due_ns() const { return due_ns_; }
  void feed_if_due(int64_t now_ns);

 private:
  int64_t interval_ns_ = 0;
  int64_t due_ns_;
};

void notify_ready();
void notify_reloading();
void notify_stopping();
void notify_status(std::string_view text);

// Applies the rig's priority, affinity and memory lock to the whole process, or undoes those of an earlier rig.
// Threads that lowered their own priority keep it. Returns a warning for each that the system refused.
std::vector<std::string> apply_realtime_settings(const RigSettings& settings, const RigSettings& before);

}  // namespace camwarp
