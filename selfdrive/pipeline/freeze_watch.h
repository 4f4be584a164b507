#pragma once

#include <cstdint>

#include "common/frame.h"
#include "selfdrive/pipeline/time_math.h"

namespace camwarp {

// Notices a live picture that stays the same bit for bit, which no sensor's does. A changing picture costs a few rows
// now and then; only one that seems still is read whole.
class FreezeWatch {
 public:
  // Takes each frame of a stream.
  bool is_frozen(const Frame& frame, int64_t now_ns);

 private:
  enum class State { kGlancing, kComparing };

  State state_ = State::kGlancing;
  uint64_t hash_ = 0;  // Of the last look: a few rows while glancing, else all.
  int64_t next_glance_ns_ = kLongAgo;
  int64_t same_since_ns_ = 0;
  int64_t repeats_ = 0;
};

}  // namespace camwarp
