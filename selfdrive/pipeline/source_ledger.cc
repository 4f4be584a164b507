#include "selfdrive/pipeline/source_ledger.h"

#include <algorithm>
#include <utility>

#include "selfdrive/pipeline/frame_ids.h"

namespace camwarp {
namespace {

// Crystals differ by far less, but a 29.97 Hz camera whose times count 30 a second drifts by half of this.
constexpr int64_t kNsPerNsOfDrift = 500;

std::optional<int64_t> offset_of(CaptureClock clock, const ClockOffsets& offsets) {
  if (clock == CaptureClock::kBoottime) return 0;
  if (clock == CaptureClock::kMonotonic) return offsets.monotonic_ns;
  if (clock == CaptureClock::kRealtime) return offsets.realtime_ns;
  return std::nullopt;
}

}  // namespace

bool SourceLedger::note(const Frame& frame) {
  const FrameInfo& info = frame.info;
  const FrameInfo last = std::exchange(stats.last, info);
  stats.size = frame.layout.size;
  if (stats.frames++ == 0) return false;

  const bool is_new_clock = info.stream_id != last.stream_id || info.capture_ns < last.capture_ns;
  if (!is_new_clock) {
    // Whatever the id does, a time that stands still is a repeat. Without times, only the id can tell.
    if (info.capture_ns == last.capture_ns && info.capture_ns != 0) return false;
    const IdStep step = id_step(last.frame_id, info.frame_id);
    if (step.kind != IdStep::Kind::kBack) {
      // Those that were published and never got here are counted as what became of them.
      const uint64_t published = info.sequence > last.sequence ? info.sequence - last.sequence : 1;
      ids_count_frames_ |= step.frames == 1 || step.frames == published;
      stats.ids_skipped += step.frames - std::min(step.frames, published);
      stats.ids_repeated += step.kind == IdStep::Kind::kRepeated ? 1 : 0;
      stats.ids_wrapped += step.kind == IdStep::Kind::kWrapped ? 1 : 0;
      return false;
    }
  }
  ++stats.restarts;
  captures_ = {};
  ids_count_frames_ = false;
  if (is_new_clock) best_.reset();
  if (info.stream_id != last.stream_id) picture_ = {};
  return true;
}

bool SourceLedger::repeats(const FrameInfo& frame) const {
  return captures_.has_begun() && frame.capture_ns == captures_.last_ns() &&
         (frame.capture_ns != 0 || frame.frame_id == admitted_id_);
}

void SourceLedger::admit(const FrameInfo& frame) {
  const uint64_t frames = ids_count_frames_ ? id_step(admitted_id_, frame.frame_id).frames : 1;
  captures_.beat(frame.capture_ns, std::max<uint64_t>(frames, 1));
  admitted_id_ = frame.frame_id;
  stats.lag_ns = lag_ns_ = 0;
  counted_[++serial_ % counted_.size()] = 0;
}

void SourceLedger::judge_live(Frame& frame, CaptureClock clock, const ClockOffsets& offsets, int64_t now_ns) {
  FrameInfo& info = frame.info;
  if (info.replayed || clock == CaptureClock::kSimulated) return;
  stats.last.frozen = info.frozen = picture_.is_frozen(frame, now_ns);
  if (info.capture_ns == 0) return;

  const int64_t publish_ns = std::min(info.publish_ns, now_ns);
  const int64_t behind_best_ns = lag_behind_best_ns(info.capture_ns, publish_ns, now_ns);
  const std::optional<int64_t> offset_ns = offset_of(clock, offsets);
  stats.lag_ns = offset_ns ? difference_ns(difference_ns(publish_ns, *offset_ns), info.capture_ns) : behind_best_ns;
  // A frame from the future is not on the clock that the rig names.
  lag_ns_ = stats.lag_ns >= 0 ? stats.lag_ns : behind_best_ns;
}

// A polled source knows only that a frame came after `publish_ns`. So the best is reckoned from `now_ns`, when the
// frame was surely there: one that is too good would make every later frame stale.
int64_t SourceLedger::lag_behind_best_ns(int64_t capture_ns, int64_t publish_ns, int64_t now_ns) {
  const int64_t delay_ns = difference_ns(now_ns, capture_ns);
  const int64_t drifted_ns =
      best_ ? later_by(best_->delay_ns, distance_ns(now_ns, best_->seen_ns) / kNsPerNsOfDrift) : delay_ns;
  best_ = {std::min(delay_ns, drifted_ns), now_ns};
  return std::max<int64_t>(0, difference_ns(difference_ns(publish_ns, capture_ns), best_->delay_ns));
}

void SourceLedger::count_dropped(uint64_t serial, Drop reason) {
  static_assert(kDropNames.size() <= 8);
  uint8_t& reasons = counted_[serial % counted_.size()];
  const auto bit = static_cast<uint8_t>(1U << static_cast<unsigned>(reason));
  if ((reasons & bit) == 0) count_refused(reason);
  reasons |= bit;
}

}  // namespace camwarp
