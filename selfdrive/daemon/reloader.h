#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "selfdrive/daemon/run.h"
#include "selfdrive/pipeline/worker.h"

namespace camwarp {

// Takes a reload through its steps. The slow ones are on a thread of its own, while the old rig runs on.
class Reloader {
 public:
  enum class State { kIdle, kReading, kPlanning, kRetiring };

  // What it needs of the daemon, on the thread that calls advance().
  class Host {
   public:
    virtual ~Host() = default;

    virtual std::string backend_name() = 0;
    virtual std::unique_ptr<Run> make_run(Rig rig, std::unique_ptr<Backend> backend) = 0;
    // Puts the old run in the place of the new. Changes nothing if it throws InputError.
    virtual void switch_to(std::unique_ptr<Run>& run) = 0;
    virtual void on_reload_begun() = 0;
    // `error` is empty if the new rig has taken over.
    virtual void on_reload_ended(const std::string& error) = 0;
  };

  // The other thread calls `wake` when advance() has work to do.
  Reloader(Host& host, Surroundings& surroundings, std::function<void()> wake);

  // Any number of requests during one reload make one more.
  void request() { is_requested_ = true; }
  void advance();
  State state() const { return state_; }

 private:
  void enter(State state);
  void work();
  void fail(const std::exception& error);

  Host& host_;
  Surroundings& surroundings_;
  std::function<void()> wake_;
  bool is_requested_ = false;

  // The planner's, while it is busy.
  State state_ = State::kIdle;
  std::string backend_name_;
  Rig rig_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Run> run_;  // The new one while planning, the old one while retiring.
  std::optional<Worker> planner_;
};

}  // namespace camwarp
