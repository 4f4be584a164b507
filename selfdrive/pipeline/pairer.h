#pragma once

#include <array>
#include <bit>
#include <span>
#include <vector>

#include "selfdrive/pipeline/firing_order.h"
#include "selfdrive/pipeline/source_ledger.h"

namespace camwarp {

// A set of lanes, a lane being one of the sources that a group reads.
using LaneMask = uint32_t;
static_assert(kMaxCameras <= 32);

constexpr LaneMask lane_bit(int lane) { return LaneMask{1} << lane; }

template <typename Visit>
void for_each_lane(LaneMask lanes, Visit&& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

enum class Pace : uint8_t {
  kLive,      // The newest frames, within their age limit.
  kLossless,  // Every frame; the sources' frames arrive in any order.
  kOffline,   // Every frame; each promises that no source has an earlier one to come.
};

struct QueuedFrame {
  Frame frame;
  Pace pace = Pace::kOffline;
  uint64_t serial = 0;
  int64_t period_ns = 0;
  int64_t arrival_ns = 0;
  int64_t expiry_ns = kNever;

  int64_t capture_ns() const { return frame.info.capture_ns; }
};

// Frames that belong together.
struct FrameSet {
  LaneMask lanes = 0;
  Pace pace = Pace::kOffline;
  std::vector<QueuedFrame> frames;  // By lane.
};

// Pairs the frames of some sources by capture time.
//
// The oldest waiting frame is judged once every other source has a frame too, or is not worth waiting for. It goes
// with the frames within the tolerance of it, if they give each output a camera; otherwise it is dropped. Live, a
// source is waited for until it is overdue. Otherwise no clock is involved: only until it ends, or promises that its
// next frame is too late.
class Pairer {
 public:
  static constexpr int kDepth = 8;

  struct LaneSpec {
    SourceLedger* ledger;
    int64_t max_age_ns;
  };

  // `needs` has the lanes of each output.
  Pairer(std::span<const LaneSpec> lanes, std::vector<LaneMask> needs, int64_t tolerance_ns);

  // After SourceLedger::admit().
  void push(int lane, const Frame& frame, Pace pace, int64_t now_ns);
  void set_ended(int lane, bool ended) { lanes_[lane].ended = ended; }
  void promise(int lane, FramePromise promise) { lanes_[lane].promise = promise; }
  // Drops the lane's frames and forgets its times.
  void restart(int lane, int64_t publish_ns = kLongAgo);

  // Moves the next set into `set`, whose frames, if it has any, count as superseded. Live frames wait until they have
  // their lane's `planned` layout. With `flush`, no frame waits for another.
  bool take(int64_t now_ns, bool flush, std::span<const FrameLayout> planned, FrameSet& set);
  // When take() may next say otherwise with no new frame, as of its last call.
  int64_t retry_ns() const { return retry_ns_; }

  // Takes these lanes out of `set`, and counts their frames.
  void drop(FrameSet& set, LaneMask lanes, Drop reason);
  bool is_enough(LaneMask lanes) const;
  bool has_room(int lane) const { return lanes_[lane].count < kDepth; }
  const QueuedFrame* oldest(int lane) const { return lanes_[lane].count > 0 ? &lanes_[lane].front() : nullptr; }
  bool holds(Pace pace) const;
  // Whether a frame of `lane` with this time would go with the oldest frame of every lane that has one.
  bool is_awaited(int lane, int64_t capture_ns) const;

 private:
  struct Lane : LaneSpec {
    std::array<QueuedFrame, kDepth> queue{};
    int first = 0;
    int count = 0;
    int64_t due_ns = kLongAgo;  // When its next frame should arrive.
    int64_t last_arrival_ns = kLongAgo;
    int64_t next_capture_ns = 0;      // As expected.
    int64_t restarted_ns = kLongAgo;  // When the first frame since was published.
    FramePromise promise = {kLongAgo};
    bool ended = false;

    const QueuedFrame& front() const { return queue[first]; }
    const QueuedFrame& back() const { return queue[(first + count - 1) % kDepth]; }
    QueuedFrame pop();
    void drop_front(Drop reason) { ledger->count_dropped(pop().serial, reason); }
  };

  // The waiting lanes, by the capture time of their oldest frames.
  struct Heads {
    std::array<int, kMaxCameras> lane;
    int count = 0;
    LaneMask mask = 0;
  };

  Heads gather_heads(int64_t now_ns);
  int64_t capture_ns(int lane) const { return lanes_[lane].front().capture_ns(); }
  int64_t patience_ends_ns(const Lane& lane) const;
  bool must_wait_live(const QueuedFrame& oldest, int64_t now_ns);
  bool must_wait_for_promise(const Lane& oldest) const;
  int count_partners(const Heads& heads) const;
  bool comes_too_late(LaneMask members, const QueuedFrame& oldest, int64_t now_ns) const;
  bool is_minority_clock(const Heads& heads, int partners) const;
  void learn_order(const FrameSet& set);
  void note_skew(const Heads& heads, bool paired);
  Drop reason_for_waiting(Drop otherwise) const;

  std::vector<Lane> lanes_;
  std::vector<LaneMask> needs_;
  int64_t tolerance_ns_;

  int64_t woke_ns_ = kLongAgo;  // When a frame ended a silence of all lanes.
  FiringOrder order_;
  LaneMask last_set_lanes_ = 0;
  int64_t last_set_capture_ns_ = 0;
  int64_t last_miss_ns_ = kNever;
  bool waiting_for_plan_ = false;
  int64_t retry_ns_ = kNever;
};

}  // namespace camwarp
