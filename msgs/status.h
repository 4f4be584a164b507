#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "msgs/bus.h"
#include "msgs/messages.h"

namespace [[gnu::visibility("default")]] camwarp {

// The daemon's voice, and its claim to the bus: make it before anything else there. The latest rig, status and
// calibration of each camera are state, sent again to whoever joins.
class StatusPublisher {
 public:
  // Throws InputError if the bus already has a daemon.
  explicit StatusPublisher(const Bus& bus);
  StatusPublisher(StatusPublisher&&) noexcept;
  ~StatusPublisher();
  // Throws as the constructor would, but keeps no claim and starts no thread.
  static void check_vacant(const Bus& bus);

  // Also forgets the calibrations published before.
  void publish(const RunningRig& rig);
  void publish(const Status& status);
  // One that the daemon has taken into use.
  void publish(const Calibration& calibration);

  // For poll(): call serve() when it is readable.
  int fd() const;
  void serve();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

class StatusSubscriber {
 public:
  enum class Update { kNone, kStatus, kRig, kCalibration };

  enum class Role {
    kOnlooker,
    // Learns from the rig what to subscribe to, as a recorder does. Replays wait until it has called say_ready().
    kAwaited,
  };

  explicit StatusSubscriber(const Bus& bus, Role role = Role::kOnlooker);
  StatusSubscriber(StatusSubscriber&&) noexcept;
  ~StatusSubscriber();

  // Takes one message and says which of the three below it changed; kNone at the timeout. Repeats are passed over.
  Update next(Timeout timeout = {});
  const std::optional<Status>& status() const;
  const std::optional<RunningRig>& rig() const;
  const Calibration& calibration() const;

  // Takes all that has come, waiting if no rig has yet. Null at the timeout.
  const RunningRig* wait_for_rig(Timeout timeout);
  void say_ready();
  // Takes all that comes until no other kAwaited subscriber has yet to say so. False at the timeout.
  [[nodiscard]] bool wait_for_awaited(Timeout timeout);
  // For poll(): call next() until it says kNone, before the first poll too.
  int fd() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// A daemon whose latest status is older than this is frozen or dead.
inline constexpr Timeout kStatusLifetime{3000};

}  // namespace camwarp
