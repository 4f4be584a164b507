#include "selfdrive/recordings/cwlog/recorded_tensors.h"

#include <algorithm>

#include "common/error.h"
#include "common/stop_signal.h"

namespace camwarp {
namespace {

std::unique_ptr<LogReader> open_log(const RecordingOptions& options) {
  options.check();
  if (!is_log(options.path)) refuse("--tensors and --verify need a log that `camwarp record` made");
  if (options.rig || !options.config.empty() || options.segment) {
    refuse("--config and --segment do not apply to recorded tensors, which come with their own rig");
  }
  return std::make_unique<LogReader>(options.path);
}

}  // namespace

RecordedTensors::RecordedTensors(const RecordingOptions& options)
    : log_(open_log(options)), start_(Start::parse(options.start)), max_count_(options.frames.value_or(INT64_MAX)) {
  for (const std::string& name : log_.first_rig().tensor_streams) outputs_.try_emplace(name, Output{outputs_.size()});
}

bool RecordedTensors::is_done() const {
  return stop_signalled() ||
         std::ranges::all_of(outputs_, [&](const auto& entry) { return entry.second.taken >= max_count_; });
}

std::optional<LoggedTensor> RecordedTensors::next_record() {
  for (std::optional<LogRecord> record; !is_done() && (record = log_.next());) {
    if (const auto* gap = std::get_if<LogGap>(&*record); gap != nullptr && !gap->of_frames) unrecorded_ += gap->count;
    if (const auto* rig = std::get_if<RunningRig>(&*record))
      rig_changed_ |= rig_text(*rig) != rig_text(log_.first_rig());
    auto* tensor = std::get_if<LoggedTensor>(&*record);
    if (tensor == nullptr) continue;
    Output& output = outputs_.try_emplace(tensor->info.output, Output{outputs_.size()}).first->second;
    const bool has_started = sets_.keeps(tensor->info, start_.reached(output.index, tensor->info.publish_ns));
    if (!has_started || output.taken == max_count_) continue;
    ++output.taken;
    return std::move(*tensor);
  }
  if (const uint64_t count = std::exchange(unrecorded_, 0); count > 0) {
    log_.reader().problems().report("{} lacks {} tensors that were not recorded", log_.reader().name(), count);
  }
  return std::nullopt;
}

bool RecordedTensors::next(Tensor& tensor) {
  while (std::optional<LoggedTensor> record = next_record()) {
    if (rig_changed_ && !std::exchange(change_reported_, true)) {
      log_.reader().problems().report(
          "the daemon's rig changed during {}: outputs may change there, and new ones are not saved. Name a later "
          "segment file to get that rig's alone.",
          log_.reader().name());
    }
    if (std::optional<std::vector<uint8_t>> bytes = log_.reader().read(*record)) {
      tensor = {std::move(record->info), std::move(*bytes)};
      return true;
    }
  }
  return false;
}

bool is_log_without_frames(const std::string& path) {
  if (!is_log(path)) return false;
  LogReader reader(path);
  reader.problems().keep_quiet();  // Whoever plays the log reports them.
  while (const std::optional<LogRecord> record = reader.next()) {
    if (const auto* rig = std::get_if<RunningRig>(&*record)) return rig->frame_streams.empty();
  }
  return false;
}

}  // namespace camwarp
