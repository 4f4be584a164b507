#include "selfdrive/pipeline/pairer.h"

#include <algorithm>

namespace camwarp {

QueuedFrame Pairer::Lane::pop() {
  QueuedFrame frame = std::move(queue[first]);
  first = (first + 1) % kDepth;
  --count;
  return frame;
}

Pairer::Pairer(std::span<const LaneSpec> lanes, std::vector<LaneMask> needs, int64_t tolerance_ns)
    : needs_(std::move(needs)), tolerance_ns_(tolerance_ns) {
  for (const LaneSpec& spec : lanes) lanes_.push_back({spec});
}

void Pairer::push(int index, const Frame& frame, Pace pace, int64_t now_ns) {
  Lane& lane = lanes_[index];
  int64_t expiry_ns = kNever;
  if (pace == Pace::kLive) {
    const int64_t captured_ns = difference_ns(std::min(frame.info.publish_ns, now_ns), lane.ledger->lag_ns());
    expiry_ns = later_by(captured_ns, lane.max_age_ns);
    // It is no sign of life either, or partners would go on waiting for a camera that only lags.
    if (expiry_ns < now_ns) return lane.ledger->count_dropped(lane.ledger->serial(), Drop::kStale);
  }

  // Cameras tend to start together: the first of them gives the others a new chance.
  const auto is_silent = [&](const Lane& l) {
    return l.ended || (pace == Pace::kLive && patience_ends_ns(l) <= now_ns);
  };
  if (std::ranges::all_of(lanes_, is_silent)) {
    woke_ns_ = now_ns;
    for (Lane& each : lanes_) each.ended = false;
  }

  while (pace == Pace::kLive && lane.count > 0 && lane.front().frame.layout != frame.layout) {
    lane.drop_front(Drop::kSuperseded);
  }
  if (lane.count == kDepth) lane.drop_front(reason_for_waiting(Drop::kSuperseded));

  QueuedFrame& queued = lane.queue[(lane.first + lane.count++) % kDepth];
  queued = {frame, pace, lane.ledger->serial(), lane.ledger->period_ns(), now_ns, expiry_ns};
  lane.due_ns = later_by(now_ns, std::min(queued.period_ns, kNsPerSecond));
  lane.last_arrival_ns = now_ns;
  lane.next_capture_ns = later_by(queued.capture_ns(), queued.period_ns);
  lane.ended = false;
  lane.promise = {kLongAgo};
  if (pace != Pace::kOffline) return;
  for (Lane& each : lanes_) each.promise = {frame.info.capture_ns};
}

void Pairer::restart(int lane, int64_t publish_ns) {
  lanes_[lane].restarted_ns = publish_ns;
  while (lanes_[lane].count > 0) lanes_[lane].drop_front(Drop::kSuperseded);
  last_set_lanes_ &= ~lane_bit(lane);
  order_.forget();
}

bool Pairer::take(int64_t now_ns, bool flush, std::span<const FrameLayout> planned, FrameSet& set) {
  for (;;) {
    const Heads heads = gather_heads(now_ns);
    waiting_for_plan_ = false;
    if (heads.count == 0) return false;
    Lane& oldest = lanes_[heads.lane[0]];
    const Pace pace = oldest.front().pace;
    if (!flush && (pace == Pace::kLive ? must_wait_live(oldest.front(), now_ns) : must_wait_for_promise(oldest))) {
      return false;
    }

    const int partners = count_partners(heads);
    LaneMask members = 0;
    LaneMask unplanned = 0;
    for (const int lane : std::span(heads.lane).first(partners)) {
      members |= lane_bit(lane);
      if (pace == Pace::kLive && lanes_[lane].front().frame.layout != planned[lane]) unplanned |= lane_bit(lane);
    }
    note_skew(heads, members == heads.mask);
    if (!is_enough(members) || is_minority_clock(heads, partners) || comes_too_late(members, oldest.front(), now_ns)) {
      oldest.drop_front(Drop::kUnpaired);
      continue;
    }
    if (!is_enough(members & ~unplanned)) {
      waiting_for_plan_ = true;
      return false;
    }

    drop(set, set.lanes, Drop::kSuperseded);
    last_set_capture_ns_ = oldest.front().capture_ns();
    for_each_lane(members, [&](int lane) { set.frames[lane] = lanes_[lane].pop(); });
    set.lanes = members;
    set.pace = pace;
    learn_order(set);
    drop(set, unplanned, Drop::kNoPlan);
    last_set_lanes_ = set.lanes;
    return true;
  }
}

void Pairer::drop(FrameSet& set, LaneMask lanes, Drop reason) {
  for_each_lane(lanes, [&](int lane) {
    lanes_[lane].ledger->count_dropped(set.frames[lane].serial, reason);
    set.frames[lane].frame.buffer = {};
  });
  set.lanes &= ~lanes;
}

bool Pairer::is_enough(LaneMask lanes) const {
  return std::ranges::all_of(needs_, [&](LaneMask need) { return (need & lanes) != 0; });
}

bool Pairer::holds(Pace pace) const {
  return std::ranges::any_of(lanes_, [&](const Lane& lane) { return lane.count > 0 && lane.front().pace == pace; });
}

bool Pairer::is_awaited(int lane, int64_t capture_ns) const {
  return lanes_[lane].count == 0 && std::ranges::all_of(lanes_, [&](const Lane& other) {
           return other.count == 0 || distance_ns(other.front().capture_ns(), capture_ns) <= tolerance_ns_;
         });
}

Pairer::Heads Pairer::gather_heads(int64_t now_ns) {
  Heads heads;
  retry_ns_ = kNever;
  for (int index = 0; index < std::ssize(lanes_); ++index) {
    Lane& lane = lanes_[index];
    while (lane.count > 0 && lane.front().expiry_ns < now_ns) lane.drop_front(reason_for_waiting(Drop::kStale));
    if (lane.count == 0) continue;
    retry_ns_ = std::min(retry_ns_, later_by(lane.front().expiry_ns, 1));
    int place = heads.count++;
    for (; place > 0 && capture_ns(heads.lane[place - 1]) > capture_ns(index); --place) {
      heads.lane[place] = heads.lane[place - 1];
    }
    heads.lane[place] = index;
    heads.mask |= lane_bit(index);
  }
  return heads;
}

int64_t Pairer::patience_ends_ns(const Lane& lane) const {
  // Half the age limit leaves the other half for the frames that waited.
  return later_by(std::max(lane.due_ns, woke_ns_), lane.max_age_ns / 2);
}

bool Pairer::must_wait_live(const QueuedFrame& oldest, int64_t now_ns) {
  int64_t until_ns = kLongAgo;
  for (const Lane& lane : lanes_) {
    if (lane.count > 0 || lane.ended) continue;
    // A camera that is delivering, but so far behind, would never catch up in time.
    const int64_t reach_ns = later_by(later_by(lane.next_capture_ns, lane.max_age_ns), tolerance_ns_);
    if (lane.last_arrival_ns >= woke_ns_ && reach_ns < oldest.capture_ns()) continue;
    until_ns = std::max(until_ns, patience_ends_ns(lane));
  }
  if (until_ns <= now_ns) return false;
  retry_ns_ = std::min(retry_ns_, until_ns);
  return true;
}

bool Pairer::must_wait_for_promise(const Lane& oldest) const {
  int64_t enough_ns = later_by(later_by(oldest.front().capture_ns(), tolerance_ns_), 1);
  // A full lane takes no more, so nothing later than its newest frame may ever be promised.
  for (const Lane& lane : lanes_) {
    if (lane.count == kDepth) enough_ns = std::min(enough_ns, lane.back().capture_ns());
  }
  return std::ranges::any_of(lanes_, [&](const Lane& lane) {
    return lane.count == 0 && !lane.ended &&
           (lane.promise.nothing_before_ns < enough_ns || lane.promise.publish_ns < oldest.restarted_ns);
  });
}

// How many of the heads go with the oldest, itself included.
int Pairer::count_partners(const Heads& heads) const {
  const auto offset_ns = [&](int place) {
    return distance_ns(capture_ns(heads.lane[place]), capture_ns(heads.lane[0]));
  };
  int count = 1;
  for (const int oldest = heads.lane[0]; count < heads.count && offset_ns(count) <= tolerance_ns_; ++count) {
    if (order_.is_of_later_round(heads.lane[count], capture_ns(heads.lane[count]), oldest, capture_ns(oldest))) break;
  }

  // A tolerance near the frame period would let one lost frame put a camera out of step for good. So frames are left
  // out if they clearly lie closer to the next frames of the cameras before them. "Clearly" keeps free-running
  // cameras from going back and forth between two pairings.
  for (int place = 1; place < count; ++place) {
    const int64_t period_ns = lanes_[heads.lane[place - 1]].front().period_ns;
    const int64_t gap_ns = offset_ns(place) - offset_ns(place - 1);
    const int64_t gap_to_next_ns = period_ns - offset_ns(count - 1);
    if (period_ns > 0 && gap_ns - period_ns / 4 > std::max<int64_t>(gap_to_next_ns, 0)) return place;
  }
  return count;
}

// Whether the other cameras, which are still alive, have already gone ahead without these.
bool Pairer::comes_too_late(LaneMask members, const QueuedFrame& oldest, int64_t now_ns) const {
  if (oldest.pace != Pace::kLive || (members & last_set_lanes_) != 0 ||
      std::popcount(members) > std::popcount(last_set_lanes_)) {
    return false;
  }
  bool others_are_alive = false;
  for_each_lane(last_set_lanes_,
                [&](int lane) { others_are_alive |= !lanes_[lane].ended && now_ns < patience_ends_ns(lanes_[lane]); });
  const bool is_on_another_clock =
      distance_ns(oldest.capture_ns(), last_set_capture_ns_) > lanes_[std::countr_zero(members)].max_age_ns;
  return others_are_alive &&
         (is_on_another_clock || oldest.capture_ns() <= later_by(last_set_capture_ns_, tolerance_ns_));
}

// Where cameras are on different clocks, the larger party makes the tensors.
bool Pairer::is_minority_clock(const Heads& heads, int partners) const {
  const Lane& oldest = lanes_[heads.lane[0]];
  return oldest.front().pace == Pace::kLive && 2 * partners < heads.count &&
         distance_ns(capture_ns(heads.lane[partners]), capture_ns(heads.lane[0])) > oldest.max_age_ns;
}

void Pairer::learn_order(const FrameSet& set) {
  if (static_cast<size_t>(std::popcount(set.lanes)) < lanes_.size()) return;
  std::array<int64_t, kMaxCameras> captures_ns{};
  for_each_lane(set.lanes, [&](int lane) { captures_ns[lane] = set.frames[lane].capture_ns(); });
  order_.learn(std::span(captures_ns).first(lanes_.size()), set.frames.front().period_ns);
}

void Pairer::note_skew(const Heads& heads, bool paired) {
  if (heads.count < 2) return;
  const int64_t spread_ns = distance_ns(capture_ns(heads.lane[heads.count - 1]), capture_ns(heads.lane[0]));
  // Cameras out of step miss each other on either side in turn. The nearer miss is their skew.
  const int64_t skew_ns = paired ? spread_ns : std::min(spread_ns, last_miss_ns_);
  last_miss_ns_ = paired ? kNever : spread_ns;
  for_each_lane(heads.mask, [&](int lane) { lanes_[lane].ledger->stats.skew_ns = skew_ns; });
}

Drop Pairer::reason_for_waiting(Drop otherwise) const {
  return waiting_for_plan_ ? Drop::kNoPlan : lanes_.size() > 1 ? Drop::kUnpaired : otherwise;
}

}  // namespace camwarp
