#include "selfdrive/daemon/health.h"

#include <algorithm>

#include "common/log.h"

namespace camwarp {
namespace {

constexpr int64_t kLogIntervalNs = 30 * kNsPerSecond;
constexpr int64_t kLogBurst = 6;

uint64_t frames_seen(const SourceStats& pipeline, const StreamCounts& feed) {
  return pipeline.frames + feed.skipped + feed.lost + feed.overwritten;
}

std::vector<Count> drops_of(SourceStats pipeline, const StreamCounts& feed) {
  pipeline.drops[static_cast<size_t>(Drop::kSuperseded)] += feed.skipped;
  pipeline.drops[static_cast<size_t>(Drop::kTorn)] += feed.overwritten;
  pipeline.drops[static_cast<size_t>(Drop::kStale)] += feed.stale;
  std::vector<Count> drops;
  for (size_t reason = 0; reason < kDropNames.size(); ++reason) {
    drops.push_back({std::string(kDropNames[reason]), pipeline.drops[reason]});
  }
  drops.insert(drops.end(), {{"lost", feed.lost}, {"malformed", feed.malformed}, {"bad_ring", feed.bad_ring}});
  return drops;
}

bool take_credit(int64_t& credit_ns, int64_t now_ns) {
  credit_ns = std::max(credit_ns, now_ns - (kLogBurst - 1) * kLogIntervalNs);
  if (credit_ns > now_ns) return false;
  credit_ns += kLogIntervalNs;
  return true;
}

}  // namespace

Health::Health(const Pipeline& pipeline, const Inputs& inputs, const Outputs& outputs, int64_t now_ns)
    : pipeline_(pipeline), inputs_(inputs), outputs_(outputs) {
  take_totals(now_ns);
}

void Health::take_totals(int64_t now_ns) {
  since_ns_ = now_ns;
  sources_before_.clear();
  for (int source = 0; source < std::ssize(pipeline_.rig().sources); ++source) {
    sources_before_.push_back({pipeline_.stats(source), inputs_[source].feed->counts()});
  }
  tensors_before_.clear();
  for (const Outputs::Output& output : outputs_.all()) tensors_before_.push_back(output.record.tensors);
}

void Health::report(int64_t now_ns, Status& status) {
  const Rig& rig = pipeline_.rig();
  std::vector<CameraStatus> sources;
  for (int source = 0; source < std::ssize(rig.sources); ++source) sources.push_back(judge_source(source, now_ns));
  for (int index = 0; index < std::ssize(rig.cameras); ++index) {
    CameraStatus& camera = status.cameras.emplace_back(sources[rig.cameras[index].source]);
    camera.name = rig.cameras[index].name;
    camera.calibration = pipeline_.calibration(index);
  }
  for (size_t index = 0; index < outputs_.all().size(); ++index) {
    status.outputs.push_back(judge_output(index, now_ns, sources));
  }
  take_totals(now_ns);
}

CameraStatus Health::judge_source(int source, int64_t now_ns) const {
  const Inputs::Input& input = inputs_[source];
  const SourceTotals now{pipeline_.stats(source), input.feed->counts()};
  const SourceTotals& before = sources_before_[source];
  const bool has_begun = input.last.sequence != 0;
  CameraStatus camera{
      .name = input.source.name,
      .width = now.pipeline.size.width,
      .height = now.pipeline.size.height,
      .frames = now.pipeline.frames,
      .restarts = now.pipeline.restarts,
      .rate_hz = rate_hz(frames_seen(now.pipeline, now.feed) - frames_seen(before.pipeline, before.feed), now_ns),
      .age_ns = has_begun ? now_ns - input.arrival_ns : -1,
      .skew_ns = now.pipeline.skew_ns,
      .drops = drops_of(now.pipeline, now.feed)};

  const auto set = [&](const char* state, std::string problem) {
    camera.state = state;
    camera.problem = std::move(problem);
  };
  if (std::string cause = why_dropped(source, now); !cause.empty()) {
    set("dropping", std::move(cause));
  } else if (!has_begun && now.feed.malformed + now.feed.bad_ring > 0) {
    set("waiting", now.feed.last_error);
  } else if (!has_begun) {
    set("waiting", input.source.visionipc ? fmt::format("no frames from {} yet", input.source.visionipc->server)
                   : input.is_absent      ? fmt::format("nobody publishes \"{}\" on this bus", input.source.name)
                                          : "its publisher has sent no frame yet");
  } else if (input.feed->ended()) {
    set("ended", "its publisher has ended the stream");
  } else if (input.is_absent && !input.source.visionipc) {
    set("gone",
        camera.rate_hz > 0 ? "its publisher has gone, or does not hold its lock file" : "its publisher has gone");
  } else if (camera.age_ns > silence_limit_ns(source)) {
    set("stalled", "its publisher has stopped sending frames");
  } else {
    set("running", "");
  }
  return camera;
}

// Empty unless at least half of what came was dropped for one cause. A newer frame is not such a cause.
std::string Health::why_dropped(int source, const SourceTotals& now) const {
  const SourceTotals& before = sources_before_[source];
  const RigSource& spec = inputs_[source].source;
  const uint64_t frames = now.pipeline.frames - before.pipeline.frames;
  const uint64_t refused = now.feed.malformed + now.feed.bad_ring - before.feed.malformed - before.feed.bad_ring;
  if (refused > 0 && refused >= frames) return now.feed.last_error;

  const uint64_t overwritten = now.feed.overwritten - before.feed.overwritten;
  const auto is_common = [&](Drop reason) {
    const uint64_t more = reason == Drop::kTorn ? overwritten : 0;
    const uint64_t dropped = now.pipeline.dropped(reason) - before.pipeline.dropped(reason) + more;
    return dropped > 0 && 2 * dropped >= frames + more;
  };
  if (is_common(Drop::kWrongSize) && now.pipeline.size != spec.size) {
    return fmt::format("frames are {}x{} but the rig says {}x{}. Change the camera's mode, or its `{}` in the rig.",
                       now.pipeline.size.width, now.pipeline.size.height, spec.size.width, spec.size.height,
                       pipeline_.rig().find_camera(spec.name) >= 0 ? "size" : "source_size");
  }
  if (is_common(Drop::kIncomplete)) return "its publisher marks the frames as incomplete";
  if (is_common(Drop::kRepeated)) return "its publisher repeats one frame id and capture time";
  if (is_common(Drop::kTorn)) return "frames are overwritten before they are warped. Give its publisher more slots.";
  if (is_common(Drop::kStale)) return "frames are older than max_age_ms before they are warped";
  if (is_common(Drop::kNoPlan)) return "the plan for its frames' layout is not ready";
  return "";
}

OutputStatus Health::judge_output(size_t index, int64_t now_ns, const std::vector<CameraStatus>& sources) const {
  const Outputs::Output& output = outputs_.all()[index];
  const Outputs::Record& record = output.record;
  OutputStatus status{.name = output.name,
                      .tensors = record.tensors,
                      .rate_hz = rate_hz(record.tensors - tensors_before_[index], now_ns),
                      .age_ns = record.tensors > 0 ? std::max<int64_t>(now_ns - record.publish_ns, 0) : -1};
  if (const size_t count = std::min<size_t>(record.tensors, Outputs::kLatencyWindow); count > 0) {
    auto latencies_ns = record.latencies_ns;
    std::ranges::sort(std::span(latencies_ns).first(count));
    status.latency_p50_ns = latencies_ns[(count - 1) / 2];
    status.latency_p99_ns = latencies_ns[(count * 99 - 1) / 100];
    status.latency_max_ns = latencies_ns[count - 1];
  }

  int64_t limit_ns = 0;
  for (const int source : output.sources) limit_ns = std::max(limit_ns, silence_limit_ns(source));
  const bool is_fresh = record.tensors > 0 && status.age_ns <= limit_ns;
  if (is_fresh) {
    for (const std::string& camera : record.missing_cameras) {
      status.problem += fmt::format("{} \"{}\"", status.problem.empty() ? "made without" : ",", camera);
    }
    if (!status.problem.empty() || !is_out_of_step(output.sources)) return status;
  }
  const auto faulty = std::ranges::find_if(output.sources, [&](int s) { return !sources[s].problem.empty(); });
  if (faulty != output.sources.end()) {
    status.problem = fmt::format("no tensors: \"{}\" is {}", sources[*faulty].name, sources[*faulty].state);
  } else if (output.is_waiting) {
    status.problem = "no tensors: a lossless replay waits for a consumer of every tensor";
  } else if (is_out_of_step(output.sources)) {
    status.problem = fmt::format("{} tensors: its cameras' capture times are further apart than tolerance_ms",
                                 is_fresh ? "few" : "no");
  } else {
    status.problem = record.tensors == 0 ? "no tensors yet" : "no new tensors";
  }
  return status;
}

// Cameras of different rates leave many of the faster one's frames over, but none of the slower one's.
bool Health::is_out_of_step(const std::vector<int>& sources) const {
  return sources.size() > 1 && std::ranges::all_of(sources, [&](int source) {
           const SourceStats &now = pipeline_.stats(source), &before = sources_before_[source].pipeline;
           const uint64_t unpaired = now.dropped(Drop::kUnpaired) - before.dropped(Drop::kUnpaired);
           return unpaired > 0 && 2 * unpaired >= now.frames - before.frames;
         });
}

// No rate is built in: a slow camera is given three of its own intervals.
int64_t Health::silence_limit_ns(int source) const { return std::max(kNsPerSecond, 3 * inputs_[source].period_ns); }

double Health::rate_hz(uint64_t count, int64_t now_ns) const {
  return now_ns > since_ns_ ? static_cast<double>(count) * kNsPerSecond / static_cast<double>(now_ns - since_ns_) : 0;
}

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
