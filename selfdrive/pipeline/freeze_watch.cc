#include "selfdrive/pipeline/freeze_watch.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "common/hash.h"
#include "msgs/stream.h"

namespace camwarp {
namespace {

constexpr int64_t kGlanceIntervalNs = 250 * kNsPerMs;
constexpr int kGlancedRows = 8;  // Of each plane.
// Some cameras double their frames to keep up a rate, so one repeat means nothing.
constexpr int64_t kFrozenAfterNs = kNsPerSecond;
constexpr int kFrozenAfterRepeats = 2;

// Padding is left out, since it may hold anything.
uint64_t hash_rows(const Frame& frame, int most_rows) {
  const DmaBufRead reading(frame.buffer.dma_buf_fd);
  const FrameLayout& layout = frame.layout;
  uint64_t hash = 0;
  for (int plane = 0; plane < layout.plane_count(); ++plane) {
    const int rows = layout.rows(plane), step = std::max(1, rows / most_rows);
    const size_t row_bytes = layout.row_bytes(plane);
    const auto [offset, stride] = layout.planes[plane];
    for (int row = step / 2; row < rows; row += step) {
      hash += std::rotl(hash, 5) ^ hash_bytes(frame.buffer.bytes.subspan(offset + row * stride, row_bytes));
    }
  }
  return hash;
}

}  // namespace

bool FreezeWatch::is_frozen(const Frame& frame, int64_t now_ns) {
  if (state_ == State::kComparing) {
    if (hash_rows(frame, kMaxSidePx) == hash_) {
      return ++repeats_ >= kFrozenAfterRepeats && distance_ns(now_ns, same_since_ns_) >= kFrozenAfterNs;
    }
    state_ = State::kGlancing;
    hash_ = 0;
  } else if (now_ns >= next_glance_ns_) {
    next_glance_ns_ = later_by(now_ns, kGlanceIntervalNs);
    if (const uint64_t glance = hash_rows(frame, kGlancedRows); std::exchange(hash_, glance) == glance) {
      state_ = State::kComparing;
      hash_ = hash_rows(frame, kMaxSidePx);
      same_since_ns_ = now_ns;
      repeats_ = 0;
    }
  }
  return false;
}

}  // namespace camwarp
