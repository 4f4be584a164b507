#include "selfdrive/pipeline/output_history.h"

#include "selfdrive/pipeline/time_math.h"

namespace camwarp {
namespace {

// Entries count frames, as in training, so a lost frame makes the older ones older. A model reads speed from their
// distance: past this stretch of it, and one period more, no entry is better than a wrong one.
constexpr double kMostStretch = 1.5;

}  // namespace

OutputHistory::OutputHistory(const RigOutput& output, bool keeps_pictures)
    : depth_(depth_of(output)),
      max_gap_ns_(ns_from_ms(output.history_gap_ms)),
      origins_(depth_, output.cameras.size()),
      capture_ns_(depth_, 1) {
  if (keeps_pictures) pictures_.emplace(depth_, output.format.frame_bytes());
}

void OutputHistory::commit(int64_t capture_ns, int64_t period_ns) {
  const std::span<const int64_t> last_ns = capture_ns_.at(0);
  if (!last_ns.empty() && distance_ns(capture_ns, last_ns[0]) > max_gap_ns_) keep(0);
  if (period_ns > 0) period_ns_ = period_ns;
  capture_ns_.next()[0] = capture_ns;
  capture_ns_.commit();
  origins_.commit();
  if (pictures_) pictures_->commit();
}

std::span<const OutputHistory::Origin> OutputHistory::origins(int offset) const {
  const std::span<const Origin> entry = origins_.at(offset);
  if (entry.empty() || period_ns_ == 0) return entry;
  const auto age_ns = static_cast<double>(distance_ns(capture_ns_.at(0)[0], capture_ns_.at(offset)[0]));
  return age_ns > (kMostStretch * -offset + 1) * static_cast<double>(period_ns_) ? std::span<const Origin>() : entry;
}

std::span<const uint8_t> OutputHistory::picture(int offset) const {
  return origins(offset).empty() ? std::span<const uint8_t>() : pictures_->at(offset);
}

}  // namespace camwarp
