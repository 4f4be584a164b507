#include "selfdrive/recordings/video/timeline.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace camwarp {
namespace {

// How many packets a frame may be held back for, in H.264 and HEVC.
constexpr int64_t kLongestReordering = 16;

}  // namespace

void Timeline::add(int64_t serial, int64_t stamp_ns) {
  if (stamp_ns < last_added_ns_) rise_as_decoded_ = false;
  last_added_ns_ = stamp_ns;
  waiting_[serial] = stamp_ns;
}

int64_t Timeline::take(int64_t serial, bool is_b_frame, bool reorders) {
  waiting_.erase(waiting_.begin(), waiting_.lower_bound(serial - 2 * kLongestReordering));
  const auto own = waiting_.find(serial);
  if (own == waiting_.end()) return *(last_time_ns_ = last_time_ns_ ? *last_time_ns_ + period_ns_ : 0);

  // AVI, and files copied from it, stamp packets as they are decoded. A frame that overtakes others takes their stamp.
  if (is_b_frame && rise_as_decoded_) {
    for (auto overtaken = std::make_reverse_iterator(own); overtaken != waiting_.rend(); ++overtaken) {
      if (overtaken->second > last_stamp_ns_ && overtaken->second < own->second) {
        std::swap(overtaken->second, own->second);
      }
    }
  }

  const int64_t stamp_ns = own->second;
  if (last_stamp_ns_ && is_stray(own, reorders)) {
    *last_time_ns_ += step_to_stray(serial);
  } else {
    if (stamp_ns - origin_ns_ <= last_time_ns_.value_or(-1)) {
      origin_ns_ = stamp_ns - (last_time_ns_ ? *last_time_ns_ + period_ns_ : 0);
    }
    last_stamp_ns_ = stamp_ns;
    last_time_ns_ = stamp_ns - origin_ns_;
  }
  waiting_.erase(own);
  return *last_time_ns_;
}

// Whether the stamp is a repeat, or out of line with stamps that go on as before.
bool Timeline::is_stray(Stamps::const_iterator own, bool reorders) const {
  const int64_t stamp_ns = own->second;
  const auto repeats = [&](const auto& overtaken) { return overtaken.second == stamp_ns; };
  if (stamp_ns == last_stamp_ns_ || (reorders && std::any_of(waiting_.begin(), own, repeats))) return true;
  const auto goes_on = [&](const auto& later) {
    return later.second > last_stamp_ns_ && (stamp_ns < last_stamp_ns_ || (!reorders && later.second < stamp_ns));
  };
  return std::any_of(std::next(own), waiting_.upper_bound(own->first + (reorders ? 4 : 1)), goes_on);
}

// Frames with one stamp share the time up to the next stamp evenly.
int64_t Timeline::step_to_stray(int64_t serial) const {
  std::optional<int64_t> next_ns;
  int64_t steps = 2;
  for (const auto& [other, stamp_ns] : waiting_) {
    if (other > serial && stamp_ns == last_stamp_ns_) ++steps;
    if (other != serial && stamp_ns > last_stamp_ns_) next_ns = std::min(stamp_ns, next_ns.value_or(stamp_ns));
  }
  if (!next_ns) return std::max<int64_t>(is_live_ ? period_ns_ / 4 : period_ns_, 1);
  return std::max<int64_t>(std::min((*next_ns - origin_ns_ - *last_time_ns_) / steps, period_ns_), 1);
}

}  // namespace camwarp
