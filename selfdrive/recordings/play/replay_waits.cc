#include "selfdrive/recordings/play/replay_waits.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "common/clock.h"
#include "common/log.h"

namespace camwarp {

bool wait_for(std::string_view what, const ReplayOptions& options, const std::function<bool(Timeout)>& ready) {
  constexpr Timeout kBetweenLooksForAStop{100};
  const int64_t start_ns = boottime_ns();
  for (bool said = false; !ready(kBetweenLooksForAStop);) {
    if (options.input.stop.stop_requested()) return false;
    const double waited_s = static_cast<double>(boottime_ns() - start_ns) / kNsPerSecond;
    if (waited_s >= options.timeout_s) {
      throw std::runtime_error(
          fmt::format("gave up after {} s of waiting for {}. --timeout sets the limit.", options.timeout_s, what));
    }
    if (waited_s > 1 && !std::exchange(said, true)) log_info("waiting for {}", what);
  }
  return true;
}

Pacer::Pacer(std::optional<double> speed, int64_t period_ns, std::stop_token stop)
    : speed_(speed), longest_pause_ns_(std::max(5 * kNsPerSecond, 2 * period_ns)), stop_(std::move(stop)) {}

void Pacer::wait_until(int64_t play_ns) {
  constexpr int64_t kMaxLagNs = 5 * kNsPerMs;
  if (!speed_) return;
  const int64_t step_ns = play_ns - last_play_ns_.value_or(play_ns);
  // Cameras are a little out of order among themselves; a long step back is another clock.
  if (step_ns < 0 && step_ns > -kNsPerSecond) return;
  const auto pause_ns =
      static_cast<int64_t>(static_cast<double>(std::clamp<int64_t>(step_ns, 0, longest_pause_ns_)) / *speed_);
  due_ns_ = last_play_ns_ ? std::max(due_ns_ + pause_ns, boottime_ns() - kMaxLagNs) : boottime_ns();
  last_play_ns_ = play_ns;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop_, std::chrono::nanoseconds(due_ns_ - boottime_ns()),
                                         [] { return false; });
}

}  // namespace camwarp
