#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "common/error.h"
#include "selfdrive/recordings/cwlog/log.h"
#include "selfdrive/recordings/cwlog/log_window.h"

namespace camwarp {
namespace {

std::string form_of(const FrameLayout& layout) {
  return fmt::format("{}x{} {}", layout.size.width, layout.size.height, name_of(layout.format));
}

std::string form_of(const TensorInfo& info) {
  return fmt::format("{} {}", fmt::join(info.shape, "x"), name_of(info.dtype));
}

// A stream may change its form; the first few are listed.
void note_form(const std::string& form, StreamSummary& stream) {
  constexpr size_t kLongestList = 200;
  if (stream.form.ends_with(form) || stream.form.size() > kLongestList) return;
  stream.form += stream.form.empty() ? form : ", then " + form;
}

// An output counts by the frame ids of one of its cameras, so that frames which the daemon dropped show as gaps.
class OutputIds {
 public:
  void add(const TensorInfo& tensor, StreamSummary& output) {
    const TensorSource* newest = nullptr;
    for (const TensorSource& source : tensor.sources) {
      if (camera_.empty()) camera_ = source.camera;
      if (source.camera == camera_ && (newest == nullptr || source.history > newest->history)) newest = &source;
    }
    if (newest != nullptr) return output.add(newest->stream_id, newest->frame_id, tensor.publish_ns);
    ++output.count;
  }

 private:
  std::string camera_;
};

}  // namespace

Summary summarize_log(const std::filesystem::path& path) {
  Summary summary{.kind = "camwarp log", .name = path};
  LogReader log(path);
  log.problems().keep_quiet();
  std::map<std::string, OutputIds> output_ids;
  while (const std::optional<LogRecord> record = log.next()) {
    if (const auto* rig = std::get_if<RunningRig>(&*record)) {
      if (summary.origin.empty()) summary.origin = rig->file.name;
      for (const std::string& name : rig->frame_streams) summary.cameras[name];
      for (const std::string& name : rig->tensor_streams) summary.outputs[name];
    } else if (const auto* frame = std::get_if<LoggedFrame>(&*record)) {
      StreamSummary& camera = summary.cameras[frame->source];
      note_form(form_of(frame->layout), camera);
      camera.add(frame->info.stream_id, frame->info.frame_id, frame->info.publish_ns);
    } else if (const auto* tensor = std::get_if<LoggedTensor>(&*record)) {
      StreamSummary& output = summary.outputs[tensor->info.output];
      note_form(form_of(tensor->info), output);
      output_ids[tensor->info.output].add(tensor->info, output);
    } else if (const auto* calibration = std::get_if<Calibration>(&*record)) {
      // Each segment repeats the one in force.
      if (calibration->id == 0) continue;
      CalibrationSummary& known = summary.calibrations[calibration->camera];
      if (calibration->id != known.last_id) known = {known.count + 1, calibration->id, calibration->rpy_rad};
    } else {
      count_as_lost(*record, "", summary.not_recorded);
    }
  }
  summary.segments = log.segment_numbers();
  summary.problems = log.problems().list();
  if (summary.outputs.empty() && !summary.problems.empty()) refuse("{}", summary.problems.front());
  return summary;
}

RigText rig_of_log(const std::filesystem::path& path) {
  return text_of(LogWindow(std::make_unique<LogReader>(path)).first_rig());
}

bool log_lacks_frames(const std::filesystem::path& path) {
  LogReader reader(path);
  reader.problems().keep_quiet();  // Whoever plays the log reports them.
  while (const std::optional<LogRecord> record = reader.next()) {
    if (const auto* rig = std::get_if<RunningRig>(&*record)) return rig->frame_streams.empty();
  }
  return false;
}

}  // namespace camwarp
