#include "selfdrive/recordings/start.h"

#include <charconv>
#include <cmath>

#include "common/clock.h"
#include "common/error.h"

namespace camwarp {

Start Start::parse(const std::string& text) {
  if (text.empty()) return {};
  const auto read = [&](auto& value, size_t suffix) {
    const char* end = text.data() + text.size() - suffix;
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    return error == std::errc() && stop == end && value >= 0;
  };
  if (int64_t frame = 0; read(frame, 0)) return {.frame = frame};
  if (double seconds = 0; text.ends_with('s') && read(seconds, 1) && seconds < 1e9) {
    return {.time_ns = std::llround(seconds * kNsPerSecond)};
  }
  refuse("--start {} is neither a frame's index, such as 120, nor seconds, such as 6.5s", text);
}

bool StartFinder::reached(size_t stream, int64_t time_ns) {
  if (reached_) return true;
  if (stream >= counts_.size()) counts_.resize(stream + 1);
  first_ns_ = first_ns_.value_or(time_ns);
  reached_ = counts_[stream]++ >= start_.frame && (start_.time_ns == 0 || time_ns - *first_ns_ >= start_.time_ns);
  return reached_;
}

bool WholeSets::keeps(const TensorInfo& tensor, bool is_wanted) {
  if (tensor.set.empty()) return is_wanted;
  Cut& cut = cuts_[{tensor.run_id, tensor.set}];
  if (cut.last_skipped && tensor.set_number <= *cut.last_skipped) return false;
  if (cut.first_kept && tensor.set_number >= *cut.first_kept) return true;
  (is_wanted ? cut.first_kept : cut.last_skipped) = tensor.set_number;
  return is_wanted;
}

}  // namespace camwarp
