#include "selfdrive/daemon/health.h"

#include <algorithm>
#include <string_view>

#include "selfdrive/pipeline/time_math.h"

namespace camwarp {
namespace {

constexpr int64_t kCameraWarningNs = 10 * kNsPerSecond;
// Nothing on one host should lose a frame's notice, so less of it is a problem than of other drops.
constexpr uint64_t kFramesPerTolerableLoss = 4;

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

std::string_view name_of(CameraState state) {
  switch (state) {
    case CameraState::kWaiting:
      return "waiting";
    case CameraState::kDropping:
      return "dropping";
    case CameraState::kFrozen:
      return "frozen";
    case CameraState::kMisdated:
      return "misdated";
    case CameraState::kStalled:
      return "stalled";
    case CameraState::kGone:
      return "gone";
    case CameraState::kEnded:
      return "ended";
    case CameraState::kRunning:
      break;
  }
  return "running";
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
  for (int source = 0; source < std::ssize(rig.sources); ++source) {
    sources.push_back(describe_source(source, now_ns));
    warn_of_source(source, now_ns);
  }
  std::erase_if(warnings_until_ns_, [&](const auto& entry) { return entry.second <= now_ns; });
  for (const auto& [warning, until_ns] : warnings_until_ns_) status.warnings.push_back(warning);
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

CameraStatus Health::describe_source(int source, int64_t now_ns) const {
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
      .age_ns = has_begun ? now_ns - input.arrivals.last_ns() : -1,
      .skew_ns = now.pipeline.skew_ns,
      .drops = drops_of(now.pipeline, now.feed),
      .lag_ns = now.pipeline.lag_ns,
      .frame_ids = {{"skipped", now.pipeline.ids_skipped},
                    {"repeated", now.pipeline.ids_repeated},
                    {"wrapped", now.pipeline.ids_wrapped}}};
  Verdict verdict = judge_source(source, now, camera);
  camera.state = name_of(verdict.state);
  camera.problem = std::move(verdict.problem);
  return camera;
}

Health::Verdict Health::judge_source(int source, const SourceTotals& now, const CameraStatus& camera) const {
  using enum CameraState;
  const Inputs::Input& input = inputs_[source];
  const RigSource& spec = input.source;
  if (std::string cause = why_dropped(source, now); !cause.empty()) return {kDropping, std::move(cause)};
  if (input.last.sequence == 0) {
    if (now.feed.malformed + now.feed.bad_ring > 0) return {kWaiting, now.feed.last_error};
    if (spec.visionipc) return {kWaiting, fmt::format("no frames from {} yet", spec.visionipc->server)};
    if (input.is_absent) return {kWaiting, fmt::format("nobody publishes \"{}\" on this bus", spec.name)};
    return {kWaiting, "its publisher has sent no frame yet"};
  }
  if (input.feed->ended()) return {kEnded, "its publisher has ended the stream"};
  if (input.is_absent && spec.is_on_bus()) {
    return {kGone,
            camera.rate_hz > 0 ? "its publisher has gone, or does not hold its lock file" : "its publisher has gone"};
  }
  if (camera.age_ns > silence_limit_ns(source)) return {kStalled, "its publisher has stopped sending frames"};
  if (now.pipeline.last.frozen) {
    return {kFrozen,
            "its picture stays the same bit for bit. If it is no real camera, give it `clock: simulated` in the rig."};
  }
  if (now.pipeline.lag_ns < -max_age_ns(source)) {
    return {kMisdated, fmt::format("its capture times lie in the future, so they are not on `clock: {}`",
                                   kCaptureClockNames[static_cast<size_t>(spec.clock)])};
  }
  return {kRunning, ""};
}

// Empty unless much of what came was dropped for one cause. A newer frame is not such a cause.
std::string Health::why_dropped(int source, const SourceTotals& now) const {
  const SourceTotals& before = sources_before_[source];
  const RigSource& spec = inputs_[source].source;
  const uint64_t frames = now.pipeline.frames - before.pipeline.frames;
  const uint64_t refused = now.feed.malformed + now.feed.bad_ring - before.feed.malformed - before.feed.bad_ring;
  if (refused > 0 && refused >= frames) return now.feed.last_error;

  const uint64_t lost = now.feed.lost - before.feed.lost;
  if (lost * kFramesPerTolerableLoss >
      frames_seen(now.pipeline, now.feed) - frames_seen(before.pipeline, before.feed)) {
    return "many of its frames are lost: their notices never reach the daemon";
  }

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
  if (is_common(Drop::kRepeated)) return "its capture time stands still";
  if (is_common(Drop::kTorn)) return "frames are overwritten before they are warped. Give its publisher more slots.";
  if (is_common(Drop::kStale)) return why_stale(source);
  if (is_common(Drop::kNoPlan)) return "the plan for its frames' layout is not ready";
  return "";
}

std::string Health::why_stale(int source) const {
  const CaptureClock clock = inputs_[source].source.clock;
  if (pipeline_.stats(source).lag_ns <= max_age_ns(source) / 2) {
    return "frames are older than max_age_ms before they are warped";
  }
  return fmt::format(
      "{}. If its capture times do not keep real time, as a simulator's, give it `clock: simulated` in the rig.",
      clock == CaptureClock::kOwn
          ? "its frames lag: they reach max_age_ms counting from their capture, though they were published just now"
          : fmt::format("its frames lag: by `clock: {}` they reach max_age_ms before they are warped",
                        kCaptureClockNames[static_cast<size_t>(clock)]));
}

int64_t Health::max_age_ns(int source) const {
  const Rig& rig = pipeline_.rig();
  int64_t least_ns = kNever;
  for (const int camera : rig.sources[source].cameras)
    least_ns = std::min(least_ns, ns_from_ms(rig.cameras[camera].max_age_ms));
  return least_ns;
}

// Each stays for a while, so that one that comes and goes is logged once.
void Health::warn_of_source(int source, int64_t now_ns) {
  const SourceStats &now = pipeline_.stats(source), &before = sources_before_[source].pipeline;
  const Inputs::Input& input = inputs_[source];
  const auto warn = [&](std::string_view what) {
    warnings_until_ns_[fmt::format("camera \"{}\": {}", input.source.name, what)] = now_ns + kCameraWarningNs;
  };
  if (now.ids_skipped > before.ids_skipped) warn("its frame ids skip, so frames are lost before they are published");
  if (now.ids_repeated > before.ids_repeated) warn("its frame id stands still while its capture time goes on");
  if (now.recolored > before.recolored) {
    const ColorSpace color = pipeline_.rig().cameras[input.source.cameras.front()].color;
    warn(fmt::format(
        "each frame is converted to the rig's colours. To save that copy, give it `color: {{matrix: {}, range: {}}}`.",
        kColorMatrixNames[static_cast<size_t>(input.layout.color_matrix.value_or(color.matrix))],
        kColorRangeNames[static_cast<size_t>(input.layout.color_range.value_or(color.range))]));
  }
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
    if (!status.problem.empty()) return status;
    if (!is_out_of_step(output.sources)) {
      if (loses_history(index)) status.problem = "its history is absent: too many frames are lost or passed over";
      return status;
    }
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

// History that is only filling up, or that one gap has cost, is no problem.
bool Health::loses_history(size_t index) const {
  const Outputs::Output& output = outputs_.all()[index];
  const uint64_t tensors = output.record.tensors - tensors_before_[index];
  return output.record.oldest_entry > output.oldest_entry && std::ranges::all_of(output.sources, [&](int source) {
           const SourceStats& now = pipeline_.stats(source);
           const SourceTotals& before = sources_before_[source];
           const uint64_t captured = frames_seen(now, inputs_[source].feed->counts()) + now.ids_skipped -
                                     frames_seen(before.pipeline, before.feed) - before.pipeline.ids_skipped;
           return 3 * tensors < 2 * captured;
         });
}

// No rate is built in: a slow camera is given three of its own intervals.
int64_t Health::silence_limit_ns(int source) const {
  return std::max(kNsPerSecond, 3 * inputs_[source].arrivals.period_ns());
}

double Health::rate_hz(uint64_t count, int64_t now_ns) const {
  return now_ns > since_ns_ ? static_cast<double>(count) * kNsPerSecond / static_cast<double>(now_ns - since_ns_) : 0;
}

}  // namespace camwarp
