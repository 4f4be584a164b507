#include "selfdrive/recordings/summary.h"

#include <algorithm>

#include "common/clock.h"
#include "common/error.h"
#include "selfdrive/recordings/cwlog/log_reader.h"
#include "selfdrive/recordings/route/route_rig.h"
#include "selfdrive/recordings/video/video.h"

namespace camwarp {
namespace {

using openpilot::Video;

std::string size_text(Size size) { return fmt::format("{}x{}", size.width, size.height); }

std::string form_of(const TensorInfo& info) {
  std::string shape;
  for (const int64_t extent : info.shape) shape += fmt::format("{}{}", shape.empty() ? "" : "x", extent);
  return fmt::format("{} {}", shape, name_of(info.dtype));
}

Summary summarize_log(const std::filesystem::path& path) {
  Summary summary{.kind = "camwarp log", .name = path};
  LogReader log(path);
  log.problems().keep_quiet();
  while (const std::optional<LogRecord> record = log.next()) {
    if (const auto* rig = std::get_if<RunningRig>(&*record)) {
      if (summary.origin.empty()) summary.origin = rig->file.name;
      for (const std::string& name : rig->frame_streams) summary.cameras[name];
      for (const std::string& name : rig->tensor_streams) summary.outputs[name];
    } else if (const auto* frame = std::get_if<LoggedFrame>(&*record)) {
      StreamSummary& camera = summary.cameras[frame->source];
      if (camera.count == 0) camera.form = size_text(frame->layout.size);
      camera.add(frame->info.stream_id, frame->info.frame_id, frame->info.publish_ns);
    } else if (const auto* tensor = std::get_if<LoggedTensor>(&*record)) {
      StreamSummary& output = summary.outputs[tensor->info.output];
      if (output.count == 0) output.form = form_of(tensor->info);
      // By the id of its newest frame, so that frames which the daemon dropped show as gaps.
      const auto& sources = tensor->info.sources;
      const auto newest = std::ranges::max_element(sources, {}, &TensorSource::history);
      if (newest != sources.end()) output.add(newest->stream_id, newest->frame_id, tensor->info.publish_ns);
      if (newest == sources.end()) output.add(tensor->info.stream_id, tensor->info.sequence, tensor->info.publish_ns);
    } else if (const auto* calibration = std::get_if<Calibration>(&*record)) {
      // Each segment repeats the one in force.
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

template <typename Enum>
std::string name_in(std::initializer_list<const char*> names, Enum value) {
  const auto index = static_cast<size_t>(value);
  return index < names.size() && std::data(names)[index] != nullptr ? std::data(names)[index] : std::to_string(index);
}

void add_log(const OpenpilotLog& log, Summary& summary) {
  if (summary.origin.empty() && log.messages > 0) {
    summary.origin =
        fmt::format("device {}, sensor {}, openpilot {}",
                    name_in({"unknown", "neo", nullptr, nullptr, "tici", "pc", "tizi", "mici"}, log.device.device),
                    name_in({"unknown", "ar0231", "ox03c10", "os04c10"}, log.road_sensor),
                    log.device.version.empty() ? "unknown" : log.device.version);
  }
  if (log.calibrations.empty()) return;
  CalibrationSummary& known = summary.calibrations["road"];
  const openpilot::LiveCalibration& last = log.calibrations.back().calibration;
  known = {known.count + std::ssize(log.calibrations), 0, last.rpy_rad,
           name_in({"uncalibrated", "calibrated", "invalid", "recalibrating"}, last.status)};
}

void add_index(const OpenpilotLog& log, Video video, StreamSummary& camera) {
  for (const openpilot::EncodeIndex& entry : log.index(video)) camera.add(0, entry.frame_id, entry.capture_ns);
}

Summary summarize_openpilot_log(const std::filesystem::path& path) {
  const OpenpilotLog log = read_openpilot_log(path);
  if (log.messages == 0) refuse("{} is not a camwarp log, and as an openpilot log it {}", path.string(), log.damage);
  Summary summary{.kind = "openpilot log", .name = path};
  add_log(log, summary);
  const Video road = log.index(Video::kRoad).empty() ? Video::kPreview : Video::kRoad;
  for (const Video video : {road, Video::kWide, Video::kDriver}) {
    if (!log.index(video).empty())
      add_index(log, video, summary.cameras[std::string(kRouteCameras[static_cast<size_t>(video)])]);
  }
  if (!log.damage.empty()) summary.problems.push_back(fmt::format("{} {}", path.string(), log.damage));
  return summary;
}

Summary summarize_route(const RouteFiles& route) {
  Summary summary{.kind = "openpilot route", .name = route.name};
  for (const RouteSegment& segment : route.segments) {
    if (!summary.segments.empty() && segment.number > summary.segments.back() + 1) {
      summary.problems.push_back(missing_segments(summary.segments.back() + 1, segment.number - 1));
    }
    summary.segments.push_back(segment.number);
    const OpenpilotLog log = read_segment_log(segment);
    if (!log.damage.empty()) summary.problems.push_back(log.damage);
    add_log(log, summary);

    const Video road = road_video(route);
    for (const Video video : {road, Video::kWide, Video::kDriver}) {
      if (video != road && !route.has(video)) continue;
      const std::string_view file = kRouteVideoFiles[static_cast<size_t>(video)];
      StreamSummary& camera = summary.cameras[std::string(kRouteCameras[static_cast<size_t>(video)])];
      if (segment.video(video).empty()) {
        summary.problems.push_back(fmt::format("segment {} has no {}", segment.number, file));
        continue;
      }
      add_index(log, video, camera);
      try {
        camera.form = fmt::format("{} {}", size_text(video_size(segment.video(video))), file);
      } catch (const DamagedVideo& error) {
        summary.problems.emplace_back(error.what());
      }
    }
  }
  return summary;
}

}  // namespace

void StreamSummary::add(uint64_t stream_id, uint64_t id, int64_t time_ns) {
  if (count++ == 0) {
    first_id = id;
  } else if (stream_id != last_stream_id_ || id < last_id) {
    ++restarts;
  } else {
    duration_s += static_cast<double>(time_ns - last_ns_) / kNsPerSecond;
    if (id - last_id > 1) {
      ++gaps;
      skipped += id - last_id - 1;
    }
  }
  last_id = id;
  last_stream_id_ = stream_id;
  last_ns_ = time_ns;
}

Summary summarize(const std::filesystem::path& path) {
  if (is_log(path)) return summarize_log(path);
  std::error_code error;
  const bool is_video = path.extension() == ".hevc" || path.extension() == ".ts";
  if (std::filesystem::is_regular_file(path, error) && !is_video) return summarize_openpilot_log(path);
  return summarize_route(find_route(path));
}

}  // namespace camwarp
