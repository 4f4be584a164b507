#include "selfdrive/recordings/start.h"

namespace camwarp {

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
