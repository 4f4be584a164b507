#include "selfdrive/daemon/reloader.h"

#include <exception>
#include <utility>

namespace camwarp {

Reloader::Reloader(Host& host, Surroundings& surroundings, std::function<void()> wake)
    : host_(host), surroundings_(surroundings), wake_(std::move(wake)) {}

void Reloader::enter(State state) {
  if (!planner_) planner_.emplace("rig planner", [this] { work(); }, wake_);
  state_ = state;
  planner_->start();
}

void Reloader::work() {
  switch (state_) {
    case State::kReading:
      rig_ = surroundings_.read_rig();
      // A driver takes long to open. The CPU's backend does not, and its threads must not inherit this one's priority.
      if (backend_name_.starts_with("opencl")) backend_ = surroundings_.open_backend(rig_, backend_name_);
      return;
    case State::kPlanning:
      return run_->plan();
    case State::kRetiring:
      return run_.reset();
    case State::kIdle:
      return;
  }
}

void Reloader::advance() {
  if (planner_ && planner_->is_busy()) return;
  try {
    if (const std::exception_ptr error = planner_ ? planner_->take_error() : nullptr) std::rethrow_exception(error);
    if (state_ == State::kReading) {
      if (!backend_) backend_ = surroundings_.open_backend(rig_, host_.backend_name());
      run_ = host_.make_run(std::move(rig_), std::move(backend_));
      return enter(State::kPlanning);
    }
  } catch (const std::exception& error) {
    fail(error);
  }

  if (state_ == State::kPlanning) {
    try {
      host_.switch_to(run_);
      host_.on_reload_ended("");
      return enter(State::kRetiring);
    } catch (const InputError& error) {
      fail(error);
    }
  }

  state_ = State::kIdle;
  if (!std::exchange(is_requested_, false)) return;
  host_.on_reload_begun();
  backend_name_ = host_.backend_name();  // The one in use, since ranking would fork.
  try {
    enter(State::kReading);
  } catch (const std::exception& error) {
    fail(error);
  }
}

void Reloader::fail(const std::exception& error) {
  run_.reset();
  backend_.reset();
  state_ = State::kIdle;
  host_.on_reload_ended(error.what());
}

}  // namespace camwarp
