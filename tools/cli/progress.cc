#include "tools/cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/text.h"

namespace camwarp {

Progress::Progress() : on_terminal_(::isatty(STDERR_FILENO) == 1), start_ns_(boottime_ns()), shown_ns_(start_ns_) {}

double Progress::elapsed_s() const { return static_cast<double>(boottime_ns() - start_ns_) / kNsPerSecond; }

void Progress::update(const Headway& headway) {
  const auto& [unit, done, total] = headway;
  const int64_t now_ns = boottime_ns();
  if (now_ns - shown_ns_ < (on_terminal_ ? 250 * kNsPerMs : 10 * kNsPerSecond)) return;
  shown_ns_ = now_ns;

  const double rate = static_cast<double>(done) / elapsed_s();
  std::string line = fmt::format("{}, {:.0f}/s", counted(done, unit), rate);
  if (total && done > 0 && done <= *total) {
    line = fmt::format("{} of {} ({}%), {:.0f}/s, {:.0f} s left", done, counted(*total, unit), 100 * done / *total,
                       rate, static_cast<double>(*total - done) / rate);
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
