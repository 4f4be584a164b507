#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "selfdrive/pipeline/time_math.h"

namespace camwarp {

// The usual time between events. It is the median of the latest intervals, so a few gaps or bursts leave it alone.
class Rhythm {
 public:
  // `events` counts this one, and any that are known to have been missed since the last.
  void beat(int64_t time_ns, uint64_t events = 1) {
    if (beats_ > 0) {
      intervals_ns_[(beats_ - 1) % kWindow] = static_cast<int64_t>(distance_ns(time_ns, last_ns_) / events);
      const auto count = static_cast<ptrdiff_t>(std::min(beats_, kWindow));
      auto sorted_ns = intervals_ns_;
      std::nth_element(sorted_ns.begin(), sorted_ns.begin() + (count - 1) / 2, sorted_ns.begin() + count);
      period_ns_ = sorted_ns[(count - 1) / 2];
    }
    last_ns_ = time_ns;
    ++beats_;
  }

  bool has_begun() const { return beats_ > 0; }
  int64_t last_ns() const { return last_ns_; }
  // 0 until known.
  int64_t period_ns() const { return period_ns_; }

 private:
  static constexpr size_t kWindow = 15;

  std::array<int64_t, kWindow> intervals_ns_{};
  size_t beats_ = 0;
  int64_t last_ns_ = 0;
  int64_t period_ns_ = 0;
};

}  // namespace camwarp
