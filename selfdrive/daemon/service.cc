#include "selfdrive/daemon/service.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "common/clock.h"
#include "common/error.h"
#include "selfdrive/pipeline/types.h"

namespace camwarp {
namespace {

// Returns the errno of a failure, or 0.
template <typename Change>
int for_each_thread(Change&& change) {
  int failure = 0;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", error)) {
    if (change(std::stoi(entry.path().filename())) != 0 && errno != ESRCH) failure = errno;
  }
  return error ? error.value() : failure;
}

// ZeroMQ's thread and the backend's carry frames too, so they are raised with the main one.
int set_priority(int priority) {
  const sched_param parameters{.sched_priority = priority};
  return for_each_thread([&](pid_t thread) {
    if (thread != ::getpid() && ::sched_getscheduler(thread) == SCHED_BATCH) return 0;
    return ::sched_setscheduler(thread, priority > 0 ? SCHED_FIFO : SCHED_OTHER, &parameters);
  });
}

int set_affinity(const std::vector<int>& cpus) {
  static const cpu_set_t inherited = [] {
    cpu_set_t set;
    ::sched_getaffinity(0, sizeof(set), &set);
    return set;
  }();
  cpu_set_t set = inherited;
  if (!cpus.empty()) CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  return for_each_thread([&](pid_t thread) { return ::sched_setaffinity(thread, sizeof(set), &set); });
}

int lock_memory() {
  // Under a limit, locking could succeed now and make the mapping of a camera's ring fail later.
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY && ::geteuid() != 0) return EPERM;
  return ::mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) == 0 ? 0 : errno;
}

}  // namespace

Signals::Signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  fd_ = UniqueFd(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!fd_) throw_errno("cannot listen for signals");
  // A closed log pipe or a file past its size limit is an error to survive.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

Signals::Request Signals::take() {
  Request request = Request::kNone;
  for (signalfd_siginfo signal{}; ::read(fd_.get(), &signal, sizeof(signal)) == sizeof(signal);) {
    if (signal.ssi_signo != SIGHUP) return Request::kStop;
    request = Request::kReload;
  }
  return request;
}

Doorbell::Doorbell() : fd_(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!fd_) throw_errno("cannot make an eventfd");
}

void Doorbell::ring() const { ::eventfd_write(fd_.get(), 1); }

void Doorbell::silence() const {
  eventfd_t rings = 0;
  ::eventfd_read(fd_.get(), &rings);
}

Watchdog::Watchdog() : due_ns_(kNever) {
  uint64_t limit_us = 0;
  if (::sd_watchdog_enabled(0, &limit_us) <= 0) return;
  // A third leaves room for one turn of the loop that waits out a hung GPU.
  interval_ns_ = static_cast<int64_t>(std::min<uint64_t>(limit_us / 3, 1'000'000)) * 1000;
  due_ns_ = 0;
}

void Watchdog::feed_if_due(int64_t now_ns) {
  if (now_ns < due_ns_) return;
  ::sd_notify(0, "WATCHDOG=1");
  due_ns_ = now_ns + interval_ns_;
}

void notify_ready() { ::sd_notify(0, "READY=1"); }
void notify_stopping() { ::sd_notify(0, "STOPPING=1"); }

void notify_reloading() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  ::sd_notify(0, fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now / std::chrono::microseconds(1)).c_str());
}

void notify_status(std::string_view text) {
  // A line break would begin another notice.
  ::sd_notify(0, fmt::format("STATUS={}", text.substr(0, text.find('\n'))).c_str());
}

std::vector<std::string> apply_realtime_settings(const RigSettings& settings, const RigSettings& before) {
  std::vector<std::string> warnings;
  const auto check = [&](int failure, std::string_view key, std::string_view way_out) {
    if (failure != 0) warnings.push_back(fmt::format("{} was refused: {}. {}", key, std::strerror(failure), way_out));
  };
  if (settings.realtime_priority > 0 || before.realtime_priority > 0) {
    check(set_priority(settings.realtime_priority), "realtime_priority", "Raise LimitRTPRIO= or `ulimit -r`.");
  }
  if (!settings.cpu_affinity.empty() || !before.cpu_affinity.empty()) {
    check(set_affinity(settings.cpu_affinity), "cpu_affinity", "Name CPUs that this process may use.");
  }
  if (settings.lock_memory) {
    check(lock_memory(), "lock_memory", "Set LimitMEMLOCK=infinity or `ulimit -l unlimited`.");
  } else if (before.lock_memory) {
    ::munlockall();
  }
  return warnings;
}

}  // namespace camwarp
