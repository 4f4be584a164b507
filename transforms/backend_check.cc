#include "transforms/backend_check.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <functional>
#include <random>

#include "common/error.h"
#include "common/fd.h"
#include "common/mapping.h"

namespace camwarp {
namespace {

constexpr int kTimedRuns = 9;
// For one step of the child's: opening a device, or making a plan. A small board takes many seconds to compile a
// program, and the first launch may then take a minute.
constexpr std::chrono::seconds kChildSilence(120);

// Jobs with their input and the right answers. Every camera reads the one buffer of noise.
class Trial {
 public:
  explicit Trial(std::span<const WarpJob> jobs) : jobs_(jobs), noise_(longest_frame(jobs)) {
    fill_noise(1);
    const std::unique_ptr<Backend> reference = make_backend("reference");
    for (const WarpJob& job : jobs) {
      expected_.emplace_back(job.format.frame_bytes());
      reference->make_plan(job.reads, job.layouts, job.format)->start(frames_for(job), expected_.back());
    }
  }

  BackendReport run(Backend& backend, const std::function<void()>& on_progress = [] {}) {
    BackendReport report{backend.name(), backend.description()};
    try {
      std::vector<std::unique_ptr<Plan>> plans;
      std::vector<std::vector<uint8_t>> tensors;
      for (const WarpJob& job : jobs_) {
        on_progress();
        plans.push_back(backend.make_plan(job.reads, job.layouts, job.format));
        tensors.emplace_back(job.format.frame_bytes());
      }
      const auto warp_us = [&] {
        const auto began = std::chrono::steady_clock::now();
        for (size_t i = 0; i < jobs_.size(); ++i) plans[i]->start(frames_for(jobs_[i]), tensors[i]);
        backend.finish();
        return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count();
      };
      // Another frame goes through the same buffer first, which exposes a driver that keeps a stale copy.
      fill_noise(2);
      warp_us();
      fill_noise(1);
      std::array<double, kTimedRuns> times{};
      for (double& time : times) time = warp_us();
      std::ranges::sort(times);
      report.warp_us = times[kTimedRuns / 2];
      report.failure = first_difference(tensors);
    } catch (const BackendError& error) {
      report.failure = error.what();
    }
    backend.forget_buffers();
    return report;
  }

 private:
  static size_t longest_frame(std::span<const WarpJob> jobs) {
    size_t bytes = sizeof(uint64_t);
    for (const WarpJob& job : jobs) {
      for (const FrameLayout& layout : job.layouts) bytes = std::max(bytes, layout.end());
    }
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
  }

  void fill_noise(uint64_t seed) {
    std::ranges::generate(std::span(reinterpret_cast<uint64_t*>(noise_.data()), noise_.size() / sizeof(uint64_t)),
                          std::mt19937_64(seed));
  }

  std::vector<FrameBuffer> frames_for(const WarpJob& job) const {
    return std::vector(job.layouts.size(), FrameBuffer{noise_.bytes(), noise_id_});
  }

  std::string first_difference(const std::vector<std::vector<uint8_t>>& tensors) const {
    for (size_t i = 0; i < tensors.size(); ++i) {
      const auto [got, wanted] = std::ranges::mismatch(tensors[i], expected_[i]);
      if (got == tensors[i].end()) continue;
      return fmt::format("byte {} of output {} is {} but the reference has {}", got - tensors[i].begin(), i, *got,
                         *wanted);
    }
    return "";
  }

  std::span<const WarpJob> jobs_;
  Mapping noise_;
  uint64_t noise_id_ = new_buffer_id();
  std::vector<std::vector<uint8_t>> expected_;
};

// A report as it crosses the pipe, in one write. One without a name only says that the child is making progress.
struct PipedReport {
  std::array<char, 32> name{};
  std::array<char, 512> description{}, failure{};
  double warp_us = 0;
};

void send(int pipe, const BackendReport& report) {
  PipedReport piped{.warp_us = report.warp_us};
  report.name.copy(piped.name.data(), piped.name.size() - 1);
  report.description.copy(piped.description.data(), piped.description.size() - 1);
  report.failure.copy(piped.failure.data(), piped.failure.size() - 1);
  if (TEMP_FAILURE_RETRY(::write(pipe, &piped, sizeof(piped))) != sizeof(piped)) ::_exit(1);
}

[[noreturn]] void try_opencl_devices(Trial& trial, const BackendOptions& options, int pipe) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    for (const std::string& name : opencl_backend_names()) {
      BackendReport report{name};
      try {
        report = trial.run(*make_backend(name, options), [pipe] { send(pipe, {}); });
      } catch (const std::exception& error) {
        report.failure = error.what();
      }
      send(pipe, report);
    }
  } catch (const std::exception&) {
    ::_exit(1);
  }
  ::_exit(0);
}

// A signal that the program handles neither ends the wait nor lengthens it.
bool answers_in_time(int pipe) {
  const auto deadline = std::chrono::steady_clock::now() + kChildSilence;
  pollfd waiting{.fd = pipe, .events = POLLIN};
  const auto left_ms = [&] {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    return std::max(static_cast<int>(left.count()), 0);
  };
  return TEMP_FAILURE_RETRY(::poll(&waiting, 1, left_ms())) > 0;
}

void add_opencl_reports(Trial& trial, const BackendOptions& options, std::vector<BackendReport>& reports) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  const UniqueFd from_child(ends[0]);
  UniqueFd to_parent(ends[1]);
  const pid_t child = ::fork();
  if (child < 0) throw_errno("cannot start a process to try OpenCL");
  if (child == 0) try_opencl_devices(trial, options, to_parent.get());
  to_parent = {};

  PipedReport piped;
  bool answers = false;
  while ((answers = answers_in_time(from_child.get())) &&
         TEMP_FAILURE_RETRY(::read(from_child.get(), &piped, sizeof(piped))) == sizeof(piped)) {
    if (piped.name[0] == '\0') continue;
    reports.push_back({piped.name.data(), piped.description.data(), piped.failure.data(), piped.warp_us});
  }
  if (!answers) ::kill(child, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  if (status != 0 || !answers) {
    reports.push_back({"opencl", "", answers ? "the driver crashed" : "the driver did not answer"});
  }
}

}  // namespace

BackendReport check_backend(Backend& backend, std::span<const WarpJob> jobs) { return Trial(jobs).run(backend); }

std::vector<BackendReport> rank_backends(std::span<const WarpJob> jobs, const BackendOptions& options) {
  Trial trial(jobs);
  std::vector<BackendReport> reports;
  for (const std::string& name : cpu_backend_names()) reports.push_back(trial.run(*make_backend(name, options)));
  add_opencl_reports(trial, options, reports);
  std::ranges::stable_sort(reports, {},
                           [](const BackendReport& r) { return std::pair(!r.failure.empty(), r.warp_us); });
  return reports;
}

}  // namespace camwarp
