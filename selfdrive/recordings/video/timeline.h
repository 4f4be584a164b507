#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace camwarp {

// Turns a file's stamps into capture times that always rise. A stamp that cannot be right is mended without moving the
// frames after it; where stamps begin again, as in joined files, the times go on.
class Timeline {
 public:
  // `origin_ns` is the stamp of time 0. A live stream has no later stamps to look at.
  Timeline(int64_t origin_ns, int64_t period_ns, bool is_live)
      : origin_ns_(origin_ns), period_ns_(period_ns), is_live_(is_live) {}

  // For each packet, in decoding order, and as far ahead of take() as there are any.
  void add(int64_t serial, int64_t stamp_ns);
  // For each frame, in the order in which they are shown.
  int64_t take(int64_t serial, bool is_b_frame, bool reorders);

 private:
  using Stamps = std::map<int64_t, int64_t>;  // By serial.

  bool is_stray(Stamps::const_iterator own, bool reorders) const;
  int64_t step_to_stray(int64_t serial) const;

  int64_t origin_ns_;
  int64_t period_ns_;
  bool is_live_;
  Stamps waiting_;
  std::optional<int64_t> last_added_ns_;
  bool rise_as_decoded_ = true;
  std::optional<int64_t> last_stamp_ns_;  // Of the last frame whose stamp was believed.
  std::optional<int64_t> last_time_ns_;
};

}  // namespace camwarp
