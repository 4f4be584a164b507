#pragma once

// Times come from other processes and may be any number, so sums and differences saturate.

#include <algorithm>
#include <cstdint>
#include <limits>

#include "common/clock.h"

namespace camwarp {

inline constexpr int64_t kLongAgo = std::numeric_limits<int64_t>::min();

// `duration_ns` is not negative.
constexpr int64_t later_by(int64_t time_ns, int64_t duration_ns) {
  return std::min(time_ns, std::numeric_limits<int64_t>::max() - duration_ns) + duration_ns;
}

constexpr int64_t distance_ns(int64_t a_ns, int64_t b_ns) {
  const uint64_t distance = static_cast<uint64_t>(std::max(a_ns, b_ns)) - static_cast<uint64_t>(std::min(a_ns, b_ns));
  return static_cast<int64_t>(std::min<uint64_t>(distance, std::numeric_limits<int64_t>::max()));
}

// `a_ns` - `b_ns`.
constexpr int64_t difference_ns(int64_t a_ns, int64_t b_ns) {
  return a_ns < b_ns ? -distance_ns(a_ns, b_ns) : distance_ns(a_ns, b_ns);
}

constexpr int64_t ns_from_ms(double ms) { return static_cast<int64_t>(std::min(ms * kNsPerMs + 0.5, 1e18)); }

}  // namespace camwarp
