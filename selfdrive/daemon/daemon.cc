#include "selfdrive/daemon/daemon.h"

#include <malloc.h>
#include <sched.h>

#include <ctime>
#include <utility>

#include "common/log.h"
#include "selfdrive/daemon/daemon_loop.h"
#include "selfdrive/daemon/descriptor_guard.h"
#include "selfdrive/sources/bus_feed.h"
#include "selfdrive/sources/openpilot/vision_feed.h"

namespace camwarp {
namespace {

BackendOptions backend_options(const DaemonOptions& options) {
  return {.cache_dir = options.cache_dir, .timeout_ms = kDeviceTimeoutMs};
}

OpenedBackend open_checked_backend(const Rig& rig, const std::string& name, const BackendOptions& options) {
  OpenedBackend opened = open_backend(rig, name, options);
  if (name == "auto" || name == "reference") return opened;
  const BackendReport report = check_backend(*opened.backend, warp_jobs(rig));
  if (!report.failure.empty()) {
    throw std::runtime_error(
        fmt::format("{} failed its self-check: {}. Choose another --backend, and run `camwarp "
                    "selftest` for a bug report.",
                    report.name, report.failure));
  }
  return opened;
}

int64_t read_clock_ns(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return now.tv_sec * kNsPerSecond + now.tv_nsec;
}

class ThisComputer final : public Surroundings {
 public:
  ThisComputer(const DaemonOptions& options, const Bus& bus) : options_(options), bus_(bus) {
    if (cpu_set_t cpus; ::sched_getaffinity(0, sizeof cpus, &cpus) == 0) cpu_count_ = CPU_COUNT(&cpus);
  }

  int64_t now_ns() const override { return boottime_ns(); }
  ClockOffsets clock_offsets() const override {
    // In this order, a delay between the readings can only make frames look older.
    const int64_t boot_ns = boottime_ns();
    return {boot_ns - read_clock_ns(CLOCK_MONOTONIC), boot_ns - read_clock_ns(CLOCK_REALTIME)};
  }
  int cpu_count() const override { return cpu_count_; }

  std::unique_ptr<FrameFeed> open_feed(const RigSource& source) override {
    return source.visionipc ? openpilot::make_vision_feed(*source.visionipc) : make_bus_feed(bus_, source.name);
  }
  Rig read_rig() override { return load_rig(options_.config); }
  std::unique_ptr<Backend> open_backend(const Rig& rig, const std::string& name) override {
    return camwarp::open_backend(rig, name, backend_options(options_)).backend;
  }

 private:
  const DaemonOptions& options_;
  const Bus& bus_;
  int cpu_count_ = 1;
};

void run_until_stopped(DaemonLoop& daemon, Signals& signals) {
  Watchdog watchdog;
  for (WaitSet waits;; waits.clear()) {
    waits.add_fd(signals.fd());
    waits.add_deadline(watchdog.due_ns());
    daemon.add_to(waits);
    waits.wait(boottime_ns());
    const Signals::Request request = waits.is_ready(signals.fd()) ? signals.take() : Signals::Request::kNone;
    if (request == Signals::Request::kStop) return;
    if (request == Signals::Request::kReload) daemon.request_reload();
    daemon.take_turn(waits);
    watchdog.feed_if_due(boottime_ns());
  }
}

}  // namespace

void run_daemon(const DaemonOptions& options) {
  const int64_t started_ns = boottime_ns();
  Signals signals;
  guard_descriptors();
  Rig rig = load_rig(options.config);
  const Bus bus(options.bus);
  // Claiming the bus starts ZeroMQ's threads, so it comes after the ranking. Asking first spares the wait for that.
  StatusPublisher::check_vacant(bus);
  OpenedBackend backend = open_checked_backend(rig, options.backend, backend_options(options));
  ThisComputer computer(options, bus);
  DaemonLoop daemon(computer, bus, options.state_dir, std::move(rig), std::move(backend), started_ns);
  ::malloc_trim(0);  // The self-check's frames and plans.

  notify_ready();
  log_info("ready on {} with {}", bus.directory().string(), daemon.backend_name());
  run_until_stopped(daemon, signals);
  notify_stopping();
  daemon.stop();
  log_info("stopped");
}

}  // namespace camwarp
