#include "selfdrive/daemon/daemon_loop.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/log.h"
#include "selfdrive/daemon/descriptor_guard.h"

namespace camwarp {
namespace {

constexpr int64_t kStatusIntervalNs = kNsPerSecond;
constexpr Timeout kLastWordTimeout{500};

std::string summary_of(const Status& status) {
  if (!status.problems.empty()) return status.problems.front();
  for (const CameraStatus& camera : status.cameras) {
    if (!camera.problem.empty()) return fmt::format("{}: {}", camera.name, camera.problem);
  }
  for (const OutputStatus& output : status.outputs) {
    if (!output.problem.empty()) return fmt::format("{}: {}", output.name, output.problem);
  }
  return "running on " + status.backend;
}

// A device takes one warp after another anyway, and so does a backend that shares each among its own threads.
int spare_cores(const Rig& rig, const Backend& backend, int cpu_count) {
  if (!backend.name().starts_with("cpu") || rig.settings.threads > 1) return 0;
  const std::vector<int>& named = rig.settings.cpu_affinity;
  return (named.empty() ? cpu_count : static_cast<int>(named.size())) - 1;
}

}  // namespace

DaemonLoop::DaemonLoop(Surroundings& surroundings, const Bus& bus, std::filesystem::path state_directory, Rig rig,
                       OpenedBackend backend, int64_t started_ns)
    : surroundings_(surroundings),
      bus_(bus),
      voice_(bus),
      calibrations_(bus, std::move(state_directory)),
      reloader_(*this, surroundings, [this] { doorbell_.ring(); }),
      backend_note_(std::move(backend.note)),
      started_ns_(started_ns) {
  std::unique_ptr<Run> first = DaemonLoop::make_run(std::move(rig), std::move(backend.backend));
  first->plan();
  DaemonLoop::switch_to(first);
  // At start nothing is held up by waiting, and the first tensor then has the calibration left on the bus.
  run_->pipeline().settle();
  for (const Calibration& calibration : run_->pipeline().calibrations()) {
    if (calibration.id == 0) continue;
    log_info("camera \"{}\" starts with a {} calibration, in place of the rig's pose", calibration.camera,
             calibrations_.state_of(calibration.camera));
  }
}

void DaemonLoop::add_to(WaitSet& waits) {
  for (const int fd : {doorbell_.fd(), voice_.fd()}) waits.add_fd(fd);
  for (const int64_t due_ns : {retry_ns_, status_due_ns_}) waits.add_deadline(due_ns);
  calibrations_.add_to(waits);
  run_->inputs().add_to(waits, run_->pipeline());
  run_->outputs().add_to(waits);
}

void DaemonLoop::take_turn(const WaitSet& waits) {
  if (waits.is_ready(doorbell_.fd())) doorbell_.silence();
  move_frames(waits);
  keep_house(waits);
}

void DaemonLoop::stop() {
  run_->pipeline().finish_warps();
  run_->outputs().finish_ended(run_->inputs(), run_->pipeline(), kLastWordTimeout);
}

void DaemonLoop::move_frames(const WaitSet& waits) {
  Pipeline& pipeline = run_->pipeline();
  pipeline.set_clock_offsets(surroundings_.clock_offsets());
  calibrations_.pull(pipeline, surroundings_.now_ns(), &waits);
  run_->inputs().pull(waits, pipeline, calibrations_);
  // Another pose for the same camera may come a few frames late, but another camera's pose may not stay.
  if (calibrations_.take_change_of_owner()) pipeline.settle();
  retry_ns_ = pipeline.process(surroundings_.now_ns());
  run_->inputs().acknowledge(pipeline);
  run_->outputs().finish_ended(run_->inputs(), pipeline);
}

void DaemonLoop::keep_house(const WaitSet& waits) {
  if (waits.is_ready(voice_.fd())) voice_.serve();
  reloader_.advance();
  const int64_t now_ns = surroundings_.now_ns();
  calibrations_.keep_if_due(now_ns);
  if (now_ns < status_due_ns_) return;

  status_ns_ = now_ns;
  status_due_ns_ = now_ns + kStatusIntervalNs;
  calibrations_.pull(run_->pipeline(), now_ns);
  run_->inputs().look_for_publishers(run_->pipeline(), calibrations_);
  retry_ns_ = now_ns;  // Either may have given the pipeline work.
  calibrations_.save_if_due(now_ns);
  publish_status(surroundings_.now_ns());
}

std::unique_ptr<Run> DaemonLoop::make_run(Rig rig, std::unique_ptr<Backend> backend) {
  PipelineOptions options{.wake = [this] { doorbell_.ring(); },
                          .calibrations = calibrations_.calibrations_for(rig),
                          .fall_back = [this](const BackendError& error) { return fall_back(error); },
                          .spare_cores = spare_cores(rig, *backend, surroundings_.cpu_count())};
  if (run_) options.layouts = run_->inputs().layouts();
  return std::make_unique<Run>(surroundings_, std::move(rig), std::move(backend), std::move(options),
                               [this](const Calibration& calibration) {
                                 calibrations_.on_in_use(calibration);
                                 voice_.publish(calibration);
                               });
}

void DaemonLoop::switch_to(std::unique_ptr<Run>& run) {
  run->begin(bus_, run_.get());
  std::swap(run, run_);
  Run* const old = run.get();
  Pipeline& pipeline = run_->pipeline();
  const Rig& rig = pipeline.rig();
  rig_warnings_ = apply_realtime_settings(rig.settings, old ? old->pipeline().rig().settings : RigSettings{});
  rig_warnings_.insert(rig_warnings_.end(), rig.warnings.begin(), rig.warnings.end());
  plan_failures_ = 0;
  const int64_t now_ns = surroundings_.now_ns();
  // Rates and health are judged afresh from here, and need some frames to go by.
  if (old) status_due_ns_ = std::min(now_ns + kStatusIntervalNs / 2, status_ns_ + kStatusIntervalNs * 3 / 2);

  voice_.publish(run_->describe());
  for (const Calibration& calibration : pipeline.calibrations()) {
    if (calibration.id != 0) voice_.publish(calibration);
  }
  calibrations_.switch_to(pipeline, now_ns);
  run_->inputs().look_for_publishers(pipeline, calibrations_);
  retry_ns_ = now_ns;
}

void DaemonLoop::on_reload_ended(const std::string& error) {
  reload_warning_ = error.empty() ? "" : "the rig was not reloaded, and the old one runs on: " + error;
  if (error.empty()) {
    log_info("reloaded {}", run_->pipeline().rig().text.name);
  } else {
    problem_log_.announce(reload_warning_);
  }
  notify_ready();
}

std::unique_ptr<Backend> DaemonLoop::fall_back(const BackendError& error) {
  backend_state_ = BackendState::kFallenBack;
  backend_note_ = fmt::format("{} failed: {}", backend_name(), error.what());
  problem_log_.announce(fallback_warning());
  return surroundings_.open_backend(run_->pipeline().rig(), "cpu");
}

std::string DaemonLoop::fallback_warning() const {
  return backend_note_ + ". The CPU has taken over, with the same bytes.";
}

void DaemonLoop::publish_status(int64_t now_ns) {
  const Pipeline& pipeline = run_->pipeline();
  status_ = {.run_id = run_->id(),
             .pid = ::getpid(),
             .version = CAMWARP_VERSION,
             .uptime_ns = now_ns - started_ns_,
             .backend = backend_name(),
             .backend_note = backend_note_};
  std::vector<std::string>& warnings = status_.warnings;
  if (!reload_warning_.empty()) warnings.push_back(reload_warning_);
  if (backend_state_ == BackendState::kFallenBack) warnings.push_back(fallback_warning());
  warnings.insert(warnings.end(), rig_warnings_.begin(), rig_warnings_.end());
  run_->health().report(now_ns, status_);
  calibrations_.report(now_ns, status_);

  status_.rejected.push_back({"plans", pipeline.plan_failures()});
  if (std::exchange(plan_failures_, pipeline.plan_failures()) != pipeline.plan_failures()) {
    status_.problems.push_back("a new plan could not be built, so the old one stays: " + pipeline.last_plan_error());
  }
  const uint64_t turned_away = connections_turned_away();
  status_.rejected.push_back({"connections", turned_away});
  if (std::exchange(turned_away_, turned_away) != turned_away) {
    status_.problems.emplace_back(
        "the daemon is short of file descriptors, and turns new consumers away. Raise LimitNOFILE= or `ulimit -n`.");
  }

  voice_.publish(status_);
  problem_log_.update(status_, now_ns);
  if (std::string summary = summary_of(status_); summary != summary_) notify_status(summary_ = std::move(summary));
}

}  // namespace camwarp
