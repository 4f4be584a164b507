#include "selfdrive/recordings/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include "common/clock.h"

namespace camwarp {

Progress::Progress(std::string unit, std::optional<int64_t> total)
    : unit_(std::move(unit)),
      total_(total),
      on_terminal_(::isatty(STDERR_FILENO) == 1),
      start_ns_(boottime_ns()),
      shown_ns_(start_ns_) {}

double Progress::elapsed_s() const { return static_cast<double>(boottime_ns() - start_ns_) / kNsPerSecond; }

void Progress::update(int64_t done) {
  const int64_t now_ns = boottime_ns();
  if (now_ns - shown_ns_ < (on_terminal_ ? 250 * kNsPerMs : 10 * kNsPerSecond)) return;
  shown_ns_ = now_ns;

  const double rate = static_cast<double>(done) / elapsed_s();
  std::string line = fmt::format("{} {}, {:.0f}/s", done, unit_, rate);
  if (total_ && done > 0 && done <= *total_) {
    line = fmt::format("{} of {} {} ({}%), {:.0f}/s, {:.0f} s left", done, *total_, unit_, 100 * done / *total_, rate,
                       static_cast<double>(*total_ - done) / rate);
  }
  // The cursor goes back to the line's start, so that a warning overwrites the line instead of trailing it.
  std::fputs((on_terminal_ ? "\033[K" + line + '\r' : line + '\n').c_str(), stderr);
  showing_ = on_terminal_;
}

void Progress::clear() {
  if (showing_) std::fputs("\033[K", stderr);
  showing_ = false;
}

}  // namespace camwarp
