#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "msgs/bus.h"
#include "msgs/messages.h"

namespace [[gnu::visibility("default")]] camwarp {

// Sends poses to the daemon. Each camera's latest also stays on the bus, for a daemon that starts later, even after
// this process has gone. There may be many publishers; the latest word holds.
class CalibrationPublisher {
 public:
  explicit CalibrationPublisher(const Bus& bus);
  CalibrationPublisher(CalibrationPublisher&&) noexcept;
  ~CalibrationPublisher();

  // Returns the id that tensors will name. Never waits. Throws InputError for a bad name or a pose that is not finite.
  uint64_t publish(const Calibration& calibration);
  // Puts the camera back to its pose in the rig, and has the daemon forget its saved calibration.
  void reset(std::string_view camera);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// The daemon's end. There is one on a bus.
class CalibrationSubscriber {
 public:
  CalibrationSubscriber(const Bus& bus, const std::vector<std::string>& cameras);
  CalibrationSubscriber(CalibrationSubscriber&&) noexcept;
  ~CalibrationSubscriber();

  // After a reload. The calibrations that stay on the bus are delivered again.
  void set_cameras(const std::vector<std::string>& cameras);
  // For poll(). Call next() at start and each second too.
  int fd() const;
  // A checked calibration for one of the cameras, valid until the next call; null when there is no more for now.
  // Never waits, and returns null now and then during a flood, so a loop over it always ends.
  const Calibration* next();

  // Notes a camera's last good calibration, or id 0. Its fingerprint is the camera's: messages that name none get it.
  void keep(const Calibration& in_use);
  // What was noted reaches the bus, for publishers and the next daemon, with write_kept(). That throws if it cannot.
  bool has_unwritten() const;
  void write_kept();
  // What a daemon last wrote of this camera, for as long as the bus holds a calibration for it.
  std::optional<Calibration> kept(std::string_view camera) const;

  // Messages that were malformed or named another camera, and the cause of the latest.
  uint64_t rejected() const;
  const std::string& last_error() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace camwarp
