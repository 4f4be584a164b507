#include "selfdrive/daemon/problem_log.h"

#include <algorithm>
#include <utility>

#include "common/log.h"

namespace camwarp {
namespace {

constexpr int64_t kLogIntervalNs = 30 * kNsPerSecond;
constexpr int64_t kLogBurst = 6;

bool take_credit(int64_t& credit_ns, int64_t now_ns) {
  credit_ns = std::max(credit_ns, now_ns - (kLogBurst - 1) * kLogIntervalNs);
  if (credit_ns > now_ns) return false;
  credit_ns += kLogIntervalNs;
  return true;
}

}  // namespace

void ProblemLog::update(const Status& status, int64_t now_ns) {
  for (const CameraStatus& camera : status.cameras) {
    update(fmt::format("camera \"{}\"", camera.name), camera.problem, now_ns);
  }
  // Mostly an output only suffers from its cameras, which have had their say.
  if (std::ranges::all_of(status.cameras, [](const CameraStatus& camera) { return camera.problem.empty(); })) {
    for (const OutputStatus& output : status.outputs) {
      update(fmt::format("output \"{}\"", output.name), output.problem, now_ns);
    }
  }

  std::vector<std::string> logged;
  for (const std::vector<std::string>* notes : {&status.problems, &status.warnings}) {
    for (const std::string& note : *notes) {
      if (std::ranges::count(logged_notes_, note) == 0) {
        if (!take_credit(notes_.credit_ns, now_ns)) continue;
        log_warning("{}", note);
      }
      logged.push_back(note);
    }
  }
  logged_notes_ = std::move(logged);
}

void ProblemLog::announce(const std::string& note) {
  log_warning("{}", note);
  logged_notes_.push_back(note);
}

void ProblemLog::update(const std::string& subject, const std::string& problem, int64_t now_ns) {
  Subject& state = subjects_[subject];
  if (problem == state.logged || !take_credit(state.credit_ns, now_ns)) return;
  state.logged = problem;
  if (problem.empty()) {
    log_info("{} is running", subject);
  } else {
    log_warning("{}: {}", subject, problem);
  }
}

}  // namespace camwarp
