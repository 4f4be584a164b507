#pragma once

// How a replay waits: for its peers, and for the time at which a frame is due.

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string_view>

#include "selfdrive/recordings/play/replay.h"

namespace camwarp {

// Asks `ready`, which may wait as long as it is told, until it says yes. False if a stop came first. Throws at the
// replay's timeout.
bool wait_for(std::string_view what, const ReplayOptions& options, const std::function<bool(Timeout)>& ready);

// How long a replay that is not lossless stays for a reader that has yet to see its end, and so its last message.
inline constexpr Timeout kPatienceWithWatchers{2000};

// Keeps to the recorded times. After a delay it goes on from where it is, and does not rush to catch up.
class Pacer {
 public:
  // With no speed it never waits.
  Pacer(std::optional<double> speed, int64_t period_ns, std::stop_token stop);

  void wait_until(int64_t play_ns);

 private:
  std::optional<double> speed_;
  int64_t longest_pause_ns_;
  std::stop_token stop_;
  std::optional<int64_t> last_play_ns_;
  int64_t due_ns_ = 0;
};

}  // namespace camwarp
