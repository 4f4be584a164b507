#include "selfdrive/pipeline/group.h"

#include <algorithm>
#include <utility>

namespace camwarp {
namespace {

Pairer make_pairer(const Rig& rig, const GroupShape& shape, std::span<SourceLedger> ledgers) {
  std::vector<Pairer::LaneSpec> lanes;
  for (const int source : shape.sources) lanes.push_back({&ledgers[source], kNever});
  std::vector<LaneMask> needs;
  for (const int output : shape.outputs) {
    LaneMask& need = needs.emplace_back();
    for (const int index : rig.outputs[output].cameras) {
      const int lane = shape.lane_of(rig.cameras[index]);
      need |= lane_bit(lane);
      lanes[lane].max_age_ns = std::min(lanes[lane].max_age_ns, ns_from_ms(rig.cameras[index].max_age_ms));
    }
  }
  const int set = rig.outputs[shape.outputs.front()].set;
  if (set >= 0 && rig.sets[set].on_missing == OnMissing::kBlank) needs = {~LaneMask{0}};  // Any one camera will do.
  return {lanes, std::move(needs), ns_from_ms(shape.tolerance_ms)};
}

bool is_torn(const QueuedFrame& queued, const FrameLayout& /*planned*/) { return !queued.frame.intact(); }
bool is_unplanned(const QueuedFrame& queued, const FrameLayout& planned) { return queued.frame.layout != planned; }

}  // namespace

Group::Group(const Rig& rig, GroupShape shape, std::span<SourceLedger> ledgers, std::vector<Calibration> calibrations,
             TensorSink& sink)
    : rig_(rig),
      shape_(std::move(shape)),
      ledgers_(ledgers),
      sink_(sink),
      pairer_(make_pairer(rig, shape_, ledgers)),
      plans_(rig, shape_, std::move(calibrations)),
      maker_(rig, shape_, sink) {
  set_.frames.resize(shape_.sources.size());
}

size_t Group::work_bytes() const {
  size_t bytes = 0;
  for (const int index : shape_.outputs) {
    const RigOutput& output = rig_.outputs[index];
    bytes += output.format.frame_bytes();
    for (const int camera : output.cameras) bytes += rig_.cameras[camera].region.size.area();
  }
  return bytes;
}

const QueuedFrame* Group::oldest(int lane) const {
  return (set_.lanes & lane_bit(lane)) != 0 ? &set_.frames[lane] : pairer_.oldest(lane);
}

void Group::push(int lane, const Frame& frame, Pace pace, int64_t now_ns) {
  pairer_.push(lane, frame, pace, now_ns);
  if (pace == Pace::kLive) plans_.wanted.layouts[lane] = frame.layout;
}

void Group::restart(int lane, int64_t publish_ns) {
  pairer_.restart(lane, publish_ns);
  maker_.clear_history();
}

void Group::schedule(int camera, const Calibration& calibration, size_t limit) {
  if (std::ranges::count(shape_.cameras, camera) == 0) return;
  const uint64_t serial = ledgers_[rig_.cameras[camera].source].serial();
  // Those that would be due no sooner than this one could never be seen.
  std::erase_if(schedule_, [&](const Scheduled& earlier) {
    return earlier.camera == camera && earlier.after_serial == serial &&
           earlier.calibration.from_capture_ns >= calibration.from_capture_ns;
  });
  const auto is_own = [&](const Scheduled& earlier) { return earlier.camera == camera; };
  if (static_cast<size_t>(std::ranges::count_if(schedule_, is_own)) >= limit) {
    schedule_.erase(std::ranges::find_if(schedule_, is_own));
  }
  schedule_.push_back({camera, serial, calibration});
}

bool Group::take(int64_t now_ns, bool flush) {
  if (is_warping_) return false;
  is_blocked_ = !flush && pairer_.holds(Pace::kLossless) && !maker_.has_room();
  if (is_blocked_ || !pairer_.take(now_ns, flush, plans_.active().layouts, set_)) return false;
  while (set_.pace == Pace::kLive && pairer_.take(now_ns, flush, plans_.active().layouts, set_)) {
  }
  if (set_.pace != Pace::kLive) {
    int64_t latest_ns = kLongAgo;
    for_each_lane(set_.lanes, [&](int lane) {
      latest_ns = std::max(latest_ns, set_.frames[lane].capture_ns());
      plans_.wanted.layouts[lane] = set_.frames[lane].frame.layout;
    });
    want_calibrations(latest_ns);
  }
  return true;
}

void Group::emit(Backend& backend) {
  while (has_frames_to_warp()) {
    if (wake_ && set_.pace == Pace::kLive) {
      if (!warper_) {
        warper_.emplace(
            "warper", [this] { maker_.warp(set_, plans_, *aside_backend_); }, wake_, Worker::Priority::kInherited);
      }
      aside_backend_ = &backend;
      is_warping_ = true;
      return warper_->start();
    }
    maker_.warp(set_, plans_, backend);
    publish_if_whole();
  }
}

void Group::collect_warp(bool wait) {
  while (is_warping_ && (wait || !warper_->is_busy())) {
    warper_->wait();
    is_warping_ = false;
    if (const std::exception_ptr error = warper_->take_error()) std::rethrow_exception(error);
    publish_if_whole();
    emit(*aside_backend_);
  }
}

bool Group::has_frames_to_warp() {
  pairer_.drop(set_, lanes_where(is_unplanned), Drop::kNoPlan);
  pairer_.drop(set_, lanes_where(is_torn), Drop::kTorn);
  if (!pairer_.is_enough(set_.lanes)) pairer_.drop(set_, set_.lanes, Drop::kUnpaired);
  return set_.lanes != 0;
}

// Otherwise the frames that were not spoilt meanwhile stay in the set, to be warped again.
void Group::publish_if_whole() {
  const LaneMask warped = set_.lanes;
  pairer_.drop(set_, lanes_where(is_torn), Drop::kTorn);
  for_each_lane(set_.lanes, [&](int lane) {
    const int64_t expiry_ns = set_.frames[lane].expiry_ns;
    if (expiry_ns != kNever && sink_.is_past(expiry_ns)) pairer_.drop(set_, lane_bit(lane), Drop::kStale);
  });
  if (set_.lanes != warped) return;

  maker_.publish(set_, plans_);
  for_each_lane(std::exchange(set_.lanes, 0), [&](int lane) { set_.frames[lane].frame.buffer = {}; });
}

void Group::abandon_frames() {
  if (std::exchange(is_warping_, false)) warper_->wait();
  pairer_.drop(set_, set_.lanes, Drop::kSuperseded);
  for (int lane = 0; lane < std::ssize(shape_.sources); ++lane) pairer_.restart(lane);
}

void Group::want_due_calibrations() {
  if (!pairer_.holds(Pace::kLossless)) want_calibrations(maker_.last_capture_ns());
}

void Group::want_calibrations(int64_t capture_ns) {
  const auto is_due = [&](const Scheduled& entry) {
    const int lane = shape_.lane_of(rig_.cameras[entry.camera]);
    const bool frame_came_first = (set_.lanes & lane_bit(lane)) != 0 && set_.frames[lane].serial <= entry.after_serial;
    return !frame_came_first && entry.calibration.from_capture_ns <= capture_ns;
  };
  // The latest word that is due holds, and overrules all before it.
  uint32_t settled_cameras = 0;
  for (auto entry = schedule_.rbegin(); entry != schedule_.rend(); ++entry) {
    const uint32_t bit = uint32_t{1} << entry->camera;
    if ((settled_cameras & bit) == 0) {
      if (!is_due(*entry)) continue;
      plans_.wanted.calibrations[entry->camera] = entry->calibration;
      settled_cameras |= bit;
    }
    entry->camera = -1;
  }
  std::erase_if(schedule_, [](const Scheduled& entry) { return entry.camera < 0; });
}

LaneMask Group::lanes_where(bool (*is_so)(const QueuedFrame&, const FrameLayout&)) const {
  LaneMask lanes = 0;
  for_each_lane(set_.lanes, [&](int lane) {
    if (is_so(set_.frames[lane], plans_.active().layouts[lane])) lanes |= lane_bit(lane);
  });
  return lanes;
}

}  // namespace camwarp
