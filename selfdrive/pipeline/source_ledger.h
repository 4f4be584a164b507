#pragma once

#include <array>

#include "selfdrive/pipeline/time_math.h"
#include "selfdrive/pipeline/types.h"

namespace camwarp {

// One source's counts and rhythm, shared by every group that reads it.
class SourceLedger {
 public:
  SourceStats stats;

  // Gives the next frame its serial number, from 1.
  uint64_t admit(int64_t capture_ns, bool restarted) {
    const int64_t interval_ns = restarted || serial_ == 0 ? 0 : distance_ns(capture_ns, capture_ns_);
    // The shorter of two intervals, so that one lost frame does not double it.
    period_ns_ = interval_ns_ == 0 ? interval_ns : std::min(interval_ns, interval_ns_);
    interval_ns_ = interval_ns;
    capture_ns_ = capture_ns;
    counted_[++serial_ % counted_.size()] = 0;
    return serial_;
  }

  uint64_t serial() const { return serial_; }
  // 0 until known.
  int64_t period_ns() const { return period_ns_; }

  void count_refused(Drop reason) { ++stats.drops[static_cast<size_t>(reason)]; }
  void count_dropped(uint64_t serial, Drop reason) {
    uint8_t& reasons = counted_[serial % counted_.size()];
    const auto bit = static_cast<uint8_t>(1U << static_cast<unsigned>(reason));
    if ((reasons & bit) == 0) count_refused(reason);
    reasons |= bit;
  }

 private:
  static_assert(kDropNames.size() <= 8);

  uint64_t serial_ = 0;
  int64_t capture_ns_ = 0;
  int64_t interval_ns_ = 0;
  int64_t period_ns_ = 0;
  std::array<uint8_t, 64> counted_{};  // For each recent frame, the reasons for which it has been counted.
};

}  // namespace camwarp
