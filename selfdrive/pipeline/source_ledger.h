#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "selfdrive/pipeline/freeze_watch.h"
#include "selfdrive/pipeline/rhythm.h"
#include "selfdrive/pipeline/types.h"

namespace camwarp {

// What is known of one source: its counts, rhythm, lag and picture. Every group that reads it shares this.
class SourceLedger {
 public:
  SourceStats stats;

  // Counts a frame and its id. True if the source has restarted.
  bool note(const Frame& frame);
  // Whether a frame with this one's capture time has been admitted already.
  bool repeats(const FrameInfo& frame) const;
  // Gives the frame its serial number, from 1.
  void admit(const FrameInfo& frame);
  // For an admitted live frame: sets lag_ns() and `frame.info.frozen`.
  void judge_live(Frame& frame, CaptureClock clock, const ClockOffsets& offsets, int64_t now_ns);

  uint64_t serial() const { return serial_; }
  // The camera's own, however many of its frames are lost. 0 until known.
  int64_t period_ns() const { return captures_.period_ns(); }
  // How old the latest frame already was when it was published. Never negative.
  int64_t lag_ns() const { return lag_ns_; }

  void count_refused(Drop reason) { ++stats.drops[static_cast<size_t>(reason)]; }
  void count_dropped(uint64_t serial, Drop reason);

 private:
  // The least that the stream has taken from capture to publication, which includes the offset between two clocks.
  struct Best {
    int64_t delay_ns;
    int64_t seen_ns;
  };

  int64_t lag_behind_best_ns(int64_t capture_ns, int64_t publish_ns, int64_t now_ns);

  uint64_t serial_ = 0;
  uint64_t admitted_id_ = 0;
  bool ids_count_frames_ = false;  // Unlike ids that are times, or that step by a fixed number.
  Rhythm captures_;
  std::optional<Best> best_;
  int64_t lag_ns_ = 0;
  FreezeWatch picture_;
  std::array<uint8_t, 64> counted_{};  // For each recent frame, a bit for each reason for which it has been counted.
};

}  // namespace camwarp
