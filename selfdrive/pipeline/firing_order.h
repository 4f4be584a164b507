#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "common/frame_layout.h"
#include "selfdrive/pipeline/time_math.h"

namespace camwarp {

// Cameras that fire in turn need a tolerance so wide that, where the first loses a frame, its next one fits as well.
// Their order in the latest whole sets tells the two rounds apart.
class FiringOrder {
 public:
  // The capture times of a set that has every lane, by lane.
  void learn(std::span<const int64_t> captures_ns, int64_t period_ns) {
    const auto [first_ns, last_ns] = std::ranges::minmax(captures_ns);
    const int64_t spread_ns = distance_ns(last_ns, first_ns);
    bool is_steady = captures_ns.size() >= kFewestCameras;
    for (size_t lane = 0; lane < captures_ns.size(); ++lane) {
      const int64_t turn_ns = distance_ns(captures_ns[lane], first_ns);
      is_steady &= distance_ns(turn_ns, turns_ns_[lane]) < spread_ns / 8;
      turns_ns_[lane] = turn_ns;
    }
    least_round_ns_ = std::max(spread_ns, period_ns / 3);
    // Cameras that have drifted out of this order must be free to find another.
    holds_until_ns_ = is_steady ? later_by(later_by(last_ns, period_ns), later_by(period_ns, period_ns)) : kLongAgo;
  }

  void forget() { holds_until_ns_ = kLongAgo; }

  bool is_of_later_round(int lane, int64_t capture_ns, int oldest_lane, int64_t oldest_ns) const {
    return oldest_ns < holds_until_ns_ && difference_ns(distance_ns(capture_ns, oldest_ns),
                                                        turns_ns_[lane] - turns_ns_[oldest_lane]) > least_round_ns_;
  }

 private:
  static constexpr size_t kFewestCameras = 3;

  std::array<int64_t, kMaxCameras> turns_ns_{};  // How long after the first each fired.
  int64_t least_round_ns_ = 0;
  int64_t holds_until_ns_ = kLongAgo;
};

}  // namespace camwarp
