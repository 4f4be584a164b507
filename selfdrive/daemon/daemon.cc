#include "selfdrive/daemon/daemon.h"

#include <malloc.h>

#include "common/log.h"
#include "msgs/status.h"
#include "selfdrive/daemon/calibration_inputs.h"
#include "selfdrive/daemon/health.h"
#include "selfdrive/daemon/service.h"
#include "selfdrive/pipeline/open_backend.h"

namespace camwarp {
namespace {

constexpr int64_t kStatusIntervalNs = kNsPerSecond;
constexpr int kGpuTimeoutMs = 2000;
constexpr Timeout kLastWordTimeout{500};

// All that belongs to one rig. A reload makes another beside it.
struct Run {
  uint64_t id = random_id();
  std::optional<Outputs> outputs;
  std::optional<Inputs> inputs;
  std::optional<Pipeline> pipeline;  // After the inputs, whose buffers its backend has imported.
  std::optional<Health> health;
};

RunningRig describe(const Run& run) {
  const Rig& rig = run.pipeline->rig();
  RunningRig running{.run_id = run.id, .file = {rig.text.name, rig.text.yaml}};
  for (const auto& [name, content] : rig.text.files) running.calibration_files.push_back({name, content});
  for (const RigSource& source : rig.sources) {
    if (!source.visionipc) running.frame_streams.push_back(source.name);
  }
  for (const Outputs::Output& output : run.outputs->all()) running.tensor_streams.push_back(output.name);
  return running;
}

BackendOptions backend_options(const DaemonOptions& options) {
  return {.cache_dir = options.cache_dir, .timeout_ms = kGpuTimeoutMs};
}

OpenedBackend open_checked_backend(const Rig& rig, const std::string& name, const BackendOptions& options) {
  OpenedBackend opened = open_backend(rig, name, options);
  if (name == "auto" || name == "reference") return opened;
  // A driver may compile its kernels at their first launch, which is no hang.
  BackendOptions patient = options;
  patient.timeout_ms *= 30;
  const BackendReport report = check_backend(*open_backend(rig, name, patient).backend, warp_jobs(rig));
  if (!report.failure.empty()) {
    throw std::runtime_error(
        fmt::format("{} failed its self-check: {}. Choose another --backend, and run `camwarp "
                    "selftest` for a bug report.",
                    report.name, report.failure));
  }
  return opened;
}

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

class Daemon {
 public:
  Daemon(const DaemonOptions& options, const Bus& bus, const Rig& rig, OpenedBackend backend, int64_t started_ns)
      : options_(options),
        bus_(bus),
        status_(bus),
        store_(options.state_dir),
        calibrations_(bus, rig, store_),
        backend_note_(std::move(backend.note)),
        started_ns_(started_ns) {
    prepare(rig, std::move(backend.backend));
    planner_job_();
    switch_to_next();
  }

  void run(Signals& signals) {
    notify_ready();
    log_info("ready on {} with {}", bus_.directory().string(), run_->pipeline->backend().name());
    for (;;) {
      wait(signals.fd());
      const Signals::Request request = waits_.is_ready(signals.fd()) ? signals.take() : Signals::Request::kNone;
      if (request == Signals::Request::kStop) break;
      is_reload_wanted_ |= request == Signals::Request::kReload;
      move_frames();
      keep_house();
    }
    notify_stopping();
    run_->outputs->finish_ended(*run_->inputs, *run_->pipeline, kLastWordTimeout);
    log_info("stopped");
  }

 private:
  void wait(int signal_fd) {
    waits_.clear();
    for (const int fd : {signal_fd, doorbell_.fd(), status_.fd()}) waits_.add_fd(fd);
    for (const int64_t due_ns : {retry_ns_, status_due_ns_, watchdog_.due_ns()}) waits_.add_deadline(due_ns);
    calibrations_.add_to(waits_);
    run_->inputs->add_to(waits_, *run_->pipeline);
    run_->outputs->add_to(waits_);
    waits_.wait();
    if (waits_.is_ready(doorbell_.fd())) doorbell_.silence();
  }

  void move_frames() {
    Pipeline& pipeline = *run_->pipeline;
    calibrations_.pull(pipeline, boottime_ns(), &waits_);
    run_->inputs->pull(waits_, pipeline, on_attached_calibration_);
    retry_ns_ = pipeline.process(boottime_ns());
    run_->inputs->acknowledge(pipeline);
    run_->outputs->finish_ended(*run_->inputs, pipeline);
  }

  void keep_house() {
    const int64_t now_ns = boottime_ns();
    watchdog_.feed_if_due(now_ns);
    if (waits_.is_ready(status_.fd())) status_.serve();
    if (!is_planner_busy()) advance_reload();
    if (now_ns < status_due_ns_) return;

    status_ns_ = now_ns;
    status_due_ns_ = now_ns + kStatusIntervalNs;
    calibrations_.pull(*run_->pipeline, now_ns);
    run_->inputs->look_for_publishers(*run_->pipeline);
    retry_ns_ = now_ns;  // Either may have given the pipeline work.
    store_.save_if_due(now_ns);
    publish_status(boottime_ns());
  }

  bool is_planner_busy() const { return planner_ && planner_->is_busy(); }

  // Makes `next_`, and `planner_job_`, which builds its pipeline and may run on any thread.
  void prepare(const Rig& rig, std::unique_ptr<Backend> backend) {
    next_ = std::make_unique<Run>();
    next_->outputs.emplace(rig, next_->id, [this](const Calibration& calibration) {
      store_.on_in_use(calibration);
      status_.publish(calibration);
    });
    next_backend_ = std::move(backend);
    PipelineOptions options{.wake = [this] { doorbell_.ring(); },
                            .calibrations = store_.calibrations_for(rig),
                            .layouts = run_ ? run_->inputs->layouts() : decltype(options.layouts)(),
                            .fall_back = [this](const BackendError& error) { return fall_back(error); }};
    planner_job_ = [this, rig, options] {
      next_->pipeline.emplace(rig, std::move(next_backend_), *next_->outputs, options);
    };
  }

  void switch_to_next() {
    Pipeline& pipeline = *next_->pipeline;
    const Rig& rig = pipeline.rig();
    next_->inputs.emplace(bus_, rig, run_ ? &*run_->inputs : nullptr);
    next_->outputs->open(bus_, run_ ? &*run_->outputs : nullptr);
    if (run_) pipeline.continue_stats(*run_->pipeline);
    next_->health.emplace(pipeline, *next_->inputs, *next_->outputs, boottime_ns());

    old_ = std::exchange(run_, std::move(next_));
    rig_warnings_ = apply_realtime_settings(rig.settings, old_ ? old_->pipeline->rig().settings : RigSettings{});
    rig_warnings_.insert(rig_warnings_.end(), rig.warnings.begin(), rig.warnings.end());
    plan_failures_ = 0;
    // Rates and health are judged afresh from here, and need some frames to go by.
    if (old_) status_due_ns_ = std::min(boottime_ns() + kStatusIntervalNs / 2, status_ns_ + kStatusIntervalNs * 3 / 2);

    status_.publish(describe(*run_));
    for (int camera = 0; camera < std::ssize(rig.cameras); ++camera) {
      if (pipeline.calibration(camera).id != 0) status_.publish(pipeline.calibration(camera));
    }
    store_.switch_to(rig);
    for (const Calibration& calibration : store_.pending()) pipeline.calibrate(calibration);
    if (old_) calibrations_.switch_to(rig);
    calibrations_.pull(pipeline, boottime_ns());
    // At start nothing is held up by waiting, and the first tensor then has the calibration left on the bus.
    if (old_) return;
    pipeline.settle();
    for (int camera = 0; camera < std::ssize(rig.cameras); ++camera) {
      const std::string& name = rig.cameras[camera].name;
      if (pipeline.calibration(camera).id == 0) continue;
      log_info("camera \"{}\" starts with a {} calibration, in place of the rig's pose", name, store_.state_of(name));
    }
  }

  // The old rig runs on while the planner reads the new one, and then while it plans it.
  void advance_reload() {
    try {
      if (const std::exception_ptr error = planner_ ? planner_->take_error() : nullptr) std::rethrow_exception(error);
      if (next_rig_) return plan_reload(*std::exchange(next_rig_, std::nullopt));
    } catch (const std::exception& error) {
      refuse_reload(error);
    }
    if (next_) finish_reload();
    if (!is_planner_busy() && std::exchange(is_reload_wanted_, false)) begin_reload();
  }

  // The backend is the one in use, since ranking would fork.
  void begin_reload() {
    notify_reloading();
    planner_job_ = [this, backend = run_->pipeline->backend().name()] {
      Rig rig = load_rig(options_.config);
      if (backend.starts_with("opencl")) next_backend_ = open_backend(rig, backend, backend_options(options_)).backend;
      next_rig_ = std::move(rig);
    };
    try {
      if (!planner_) planner_.emplace("rig planner", [this] { planner_job_(); }, [this] { doorbell_.ring(); });
      planner_->start();
    } catch (const std::exception& error) {
      refuse_reload(error);
    }
  }

  void plan_reload(const Rig& rig) {
    // The CPU backend is opened here, so that its threads inherit this thread's priority.
    if (!next_backend_) next_backend_ = open_backend(rig, run_->pipeline->backend().name()).backend;
    prepare(rig, std::move(next_backend_));
    planner_->start();
  }

  void finish_reload() {
    try {
      switch_to_next();
    } catch (const InputError& error) {
      if (!next_) throw;
      return refuse_reload(error);
    }
    // The old pipeline may be in the middle of a slow plan, which its destructor waits for.
    old_->pipeline->backend().forget_buffers();
    old_->health.reset();
    old_->outputs.reset();
    planner_job_ = [this] { old_.reset(); };
    planner_->start();
    reload_error_.clear();
    log_info("reloaded {}", options_.config.string());
    notify_ready();
  }

  void refuse_reload(const std::exception& error) {
    next_.reset();
    next_backend_.reset();
    reload_error_ = fmt::format("the rig was not reloaded, and the old one runs on: {}", error.what());
    problem_log_.announce(reload_error_);
    notify_ready();
  }

  std::unique_ptr<Backend> fall_back(const BackendError& error) {
    backend_note_ = fmt::format("{} failed: {}", run_->pipeline->backend().name(), error.what());
    backend_warning_ = backend_note_ + ". The CPU has taken over, with the same bytes.";
    problem_log_.announce(backend_warning_);
    return open_backend(run_->pipeline->rig(), "cpu").backend;
  }

  void publish_status(int64_t now_ns) {
    const Pipeline& pipeline = *run_->pipeline;
    Status status{.run_id = run_->id,
                  .pid = ::getpid(),
                  .version = CAMWARP_VERSION,
                  .uptime_ns = now_ns - started_ns_,
                  .backend = pipeline.backend().name(),
                  .backend_note = backend_note_};
    run_->health->report(now_ns, status);
    for (CameraStatus& camera : status.cameras) camera.calibration_state = store_.state_of(camera.name);

    for (const std::string* warning : {&reload_error_, &backend_warning_}) {
      if (!warning->empty()) status.warnings.push_back(*warning);
    }
    status.warnings.insert(status.warnings.end(), rig_warnings_.begin(), rig_warnings_.end());
    store_.add_warnings(status.warnings);
    calibrations_.report(now_ns, status);
    status.rejected.push_back({"plans", pipeline.plan_failures()});
    if (std::exchange(plan_failures_, pipeline.plan_failures()) != pipeline.plan_failures()) {
      status.problems.push_back("a new plan could not be built, so the old one stays: " + pipeline.last_plan_error());
    }

    status_.publish(status);
    problem_log_.update(status, now_ns);
    if (std::string summary = summary_of(status); summary != summary_) notify_status(summary_ = std::move(summary));
  }

  const DaemonOptions& options_;
  const Bus& bus_;
  StatusPublisher status_;
  Doorbell doorbell_;
  Watchdog watchdog_;
  WaitSet waits_;
  CalibrationStore store_;
  CalibrationInputs calibrations_;
  const std::function<void(const Calibration&)> on_attached_calibration_ = [this](const Calibration& calibration) {
    calibrations_.apply(*run_->pipeline, calibration, CalibrationStore::Origin::kReplay);
  };

  std::unique_ptr<Run> run_;
  int64_t retry_ns_ = kNever;

  // The planner's, while it is busy.
  std::optional<Rig> next_rig_;
  std::unique_ptr<Run> next_;
  std::unique_ptr<Backend> next_backend_;
  std::unique_ptr<Run> old_;
  std::function<void()> planner_job_;
  std::optional<Worker> planner_;
  bool is_reload_wanted_ = false;

  std::string backend_note_;
  std::string backend_warning_;
  std::string reload_error_;
  std::vector<std::string> rig_warnings_;
  uint64_t plan_failures_ = 0;
  const int64_t started_ns_;
  int64_t status_ns_ = 0;
  int64_t status_due_ns_ = 0;
  ProblemLog problem_log_;
  std::string summary_;
};

}  // namespace

void run_daemon(const DaemonOptions& options) {
  const int64_t started_ns = boottime_ns();
  Signals signals;
  raise_file_limit();
  const Rig rig = load_rig(options.config);
  const Bus bus(options.bus);
  // Claiming the bus starts ZeroMQ's threads, so it comes after the ranking. Asking first spares the wait for that.
  if (bus.has_daemon()) const StatusPublisher refused(bus);
  Daemon daemon(options, bus, rig, open_checked_backend(rig, options.backend, backend_options(options)), started_ns);
  ::malloc_trim(0);  // The self-check's frames and plans.
  daemon.run(signals);
}

}  // namespace camwarp
