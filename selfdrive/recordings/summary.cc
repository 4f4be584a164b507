#include "selfdrive/recordings/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "common/clock.h"
#include "common/text.h"
#include "selfdrive/pipeline/frame_ids.h"

namespace camwarp {

std::string describe(const LogGap& gap) {
  return fmt::format("{} of {} ({})", counted(gap.count, gap.of_frames ? "frame" : "tensor"), gap.stream, gap.reason);
}

std::string missing_segments(int64_t first, int64_t last) {
  return first == last ? fmt::format("segment {} is missing", first)
                       : fmt::format("segments {} to {} are missing", first, last);
}

void StreamSummary::add(uint64_t stream_id, uint64_t id, int64_t time_ns) {
  const IdStep step = id_step(last_id, id);
  const bool wrapped = step.kind == IdStep::Kind::kWrapped;
  ++count;
  if (!std::exchange(has_id_, true)) {
    first_id = id;
  } else if (stream_id != last_stream_id_ || step.kind == IdStep::Kind::kBack || (wrapped && time_ns <= last_ns_)) {
    ++restarts;
  } else {
    duration_s += static_cast<double>(time_ns - last_ns_) / kNsPerSecond;
    if (wrapped) ++wraps;
    if (step.kind == IdStep::Kind::kRepeated) ++repeated_ids;
    if (step.frames > 1) {
      ++gaps;
      skipped += step.frames - 1;
    }
  }
  last_id = id;
  last_stream_id_ = stream_id;
  last_ns_ = time_ns;
}

std::string StreamSummary::id_faults() const {
  std::vector<std::string> faults;
  if (gaps > 0) faults.push_back(fmt::format("{} ({})", counted(gaps, "gap"), counted(skipped, "frame")));
  if (repeated_ids > 0) faults.push_back(counted(repeated_ids, "repeat"));
  if (wraps > 0) faults.push_back(counted(wraps, "wrap"));
  if (restarts > 0) faults.push_back(counted(restarts, "restart"));
  return fmt::format("{}", fmt::join(faults, ", "));
}

}  // namespace camwarp
