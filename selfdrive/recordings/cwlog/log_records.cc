#include "selfdrive/recordings/cwlog/log_records.h"

#include <utility>

namespace camwarp {

const LogBlob* blob_of(const LogRecord& record) {
  if (const auto* frame = std::get_if<LoggedFrame>(&record)) return &frame->blob;
  const auto* tensor = std::get_if<LoggedTensor>(&record);
  return tensor != nullptr ? &tensor->blob : nullptr;
}

LogBlob* blob_of(LogRecord& record) { return const_cast<LogBlob*>(blob_of(std::as_const(record))); }

void count_as_lost(const LogRecord& record, const std::string& reason, std::vector<LogGap>& gaps) {
  LogGap lost;
  if (const auto* frame = std::get_if<LoggedFrame>(&record)) lost = {frame->source, true, 1, reason};
  if (const auto* tensor = std::get_if<LoggedTensor>(&record)) lost = {tensor->info.output, false, 1, reason};
  if (const auto* gap = std::get_if<LogGap>(&record)) lost = *gap;
  if (lost.count == 0) return;
  for (LogGap& gap : gaps) {
    if (gap.stream == lost.stream && gap.of_frames == lost.of_frames && gap.reason == lost.reason) {
      gap.count += lost.count;
      return;
    }
  }
  gaps.push_back(lost);
}

}  // namespace camwarp
