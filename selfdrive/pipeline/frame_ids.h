#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

namespace camwarp {

// How a camera's frame id went from one frame to a later one.
struct IdStep {
  enum class Kind { kForward, kRepeated, kWrapped, kBack };

  Kind kind;
  uint64_t frames = 0;  // How far it counted, across a wrap too: 1 where no id was skipped.
};

// A counter has wrapped if it went from just below a power of two, of 8 bits or more, to just above 0. That looks like
// a restart at the wrong moment, so the caller must also see the capture time go on.
constexpr IdStep id_step(uint64_t before, uint64_t after) {
  constexpr uint64_t kSmallestCounter = std::numeric_limits<uint8_t>::max();
  constexpr uint64_t kLongestWrap = 1024;
  if (after == before) return {IdStep::Kind::kRepeated};
  if (after > before) return {IdStep::Kind::kForward, after - before};
  const uint64_t highest = std::numeric_limits<uint64_t>::max() >> std::countl_zero(before);
  const uint64_t frames = (after - before) & highest;
  if (highest >= kSmallestCounter && frames <= std::min(highest / 16, kLongestWrap)) {
    return {IdStep::Kind::kWrapped, frames};
  }
  return {IdStep::Kind::kBack};
}

}  // namespace camwarp
