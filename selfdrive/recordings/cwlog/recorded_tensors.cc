#include "selfdrive/recordings/cwlog/recorded_tensors.h"

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "common/text.h"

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
    : log_(open_log(options)),
      stop_(options.stop),
      start_(options.start),
      max_count_(options.frames.value_or(INT64_MAX)) {
  follow(log_.first_rig());
}

void RecordedTensors::follow(const RunningRig& running) {
  running_ = running;
  rig_ = std::make_shared<const Rig>(rig_of(running));
  for (const std::string& name : running.tensor_streams) outputs_.try_emplace(name, Output{outputs_.size()});
}

bool RecordedTensors::is_done() const {
  return stop_.stop_requested() ||
         std::ranges::all_of(outputs_, [&](const auto& entry) { return entry.second.taken >= max_count_; });
}

std::optional<LoggedTensor> RecordedTensors::next_record() {
  for (std::optional<LogRecord> record; !is_done() && (record = log_.next());) {
    if (const auto* gap = std::get_if<LogGap>(&*record); gap != nullptr && !gap->of_frames) unrecorded_ += gap->count;
    auto* tensor = std::get_if<LoggedTensor>(&*record);
    if (tensor == nullptr) continue;
    Output& output = outputs_.try_emplace(tensor->info.output, Output{outputs_.size()}).first->second;
    const bool has_started = sets_.keeps(tensor->info, start_.reached(output.index, tensor->info.publish_ns));
    if (!has_started || output.taken == max_count_) continue;
    ++output.taken;
    ++count_;
    const RunningRig* running = log_.find_rig(tensor->info.run_id);
    if (running != nullptr && running->run_id != running_.run_id) follow(*running);
    return std::move(*tensor);
  }
  if (const uint64_t count = std::exchange(unrecorded_, 0); count > 0) {
    log_.reader().problems().report("{} lacks {}, not recorded", log_.reader().name(), counted(count, "tensor"));
  }
  return std::nullopt;
}

bool RecordedTensors::next(Tensor& tensor) {
  while (std::optional<LoggedTensor> record = next_record()) {
    if (std::optional<std::vector<uint8_t>> bytes = log_.reader().read(*record)) {
      tensor = {std::move(record->info), std::move(*bytes)};
      return true;
    }
  }
  return false;
}

}  // namespace camwarp
