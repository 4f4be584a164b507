#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "msgs/status.h"
#include "selfdrive/daemon/calibration_inputs.h"
#include "selfdrive/daemon/problem_log.h"
#include "selfdrive/daemon/reloader.h"
#include "selfdrive/daemon/service.h"
#include "selfdrive/pipeline/open_backend.h"

namespace camwarp {

// The daemon, a turn at a time: add_to() a WaitSet, wait on that, and take_turn(). It reads no clock of its own.
class DaemonLoop final : Reloader::Host {
 public:
  enum class BackendState { kAsChosen, kFallenBack };

  // Claims the bus and plans the rig. The references are kept.
  DaemonLoop(Surroundings& surroundings, const Bus& bus, std::filesystem::path state_directory, Rig rig,
             OpenedBackend backend, int64_t started_ns);

  void add_to(WaitSet& waits);
  void take_turn(const WaitSet& waits);
  void request_reload() { reloader_.request(); }
  // Publishes what is being warped, and gives consumers a moment to see the end of a replay.
  void stop();

  // The latest that was published.
  const Status& status() const { return status_; }
  Reloader::State reload_state() const { return reloader_.state(); }
  BackendState backend_state() const { return backend_state_; }
  std::string backend_name() override { return run_->pipeline().backend().name(); }

 private:
  std::unique_ptr<Run> make_run(Rig rig, std::unique_ptr<Backend> backend) override;
  void switch_to(std::unique_ptr<Run>& run) override;
  void on_reload_begun() override { notify_reloading(); }
  void on_reload_ended(const std::string& error) override;

  void move_frames(const WaitSet& waits);
  void keep_house(const WaitSet& waits);
  std::unique_ptr<Backend> fall_back(const BackendError& error);
  std::string fallback_warning() const;
  void publish_status(int64_t now_ns);

  Surroundings& surroundings_;
  const Bus& bus_;
  StatusPublisher voice_;
  Doorbell doorbell_;
  CalibrationInputs calibrations_;
  std::unique_ptr<Run> run_;
  Reloader reloader_;
  int64_t retry_ns_ = kNever;

  BackendState backend_state_ = BackendState::kAsChosen;
  std::string backend_note_;
  std::string reload_warning_;
  std::vector<std::string> rig_warnings_;
  uint64_t plan_failures_ = 0;
  uint64_t turned_away_ = 0;

  const int64_t started_ns_;
  int64_t status_ns_ = 0;
  int64_t status_due_ns_ = 0;
  Status status_;
  ProblemLog problem_log_;
  std::string summary_;
};

}  // namespace camwarp
