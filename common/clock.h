#pragma once

#include <cstdint>
#include <ctime>

namespace [[gnu::visibility("default")]] camwarp {

inline constexpr int64_t kNsPerMs = 1'000'000;
inline constexpr int64_t kNsPerSecond = 1'000'000'000;

// This host's CLOCK_BOOTTIME: the clock of publish times, ages and latencies.
inline int64_t boottime_ns() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec * kNsPerSecond + now.tv_nsec;
}

}  // namespace camwarp
