#include "common/error.h"
#include "selfdrive/recordings/route/route.h"
#include "selfdrive/recordings/route/route_rig.h"
#include "selfdrive/recordings/video/video.h"

namespace camwarp {
namespace {

using openpilot::Video;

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

Summary summarize_segments(const RouteFiles& route) {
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
        const Size size = video_size(segment.video(video));
        camera.form = fmt::format("{}x{} {}", size.width, size.height, file);
      } catch (const DamagedVideo& error) {
        summary.problems.emplace_back(error.what());
      }
    }
  }
  return summary;
}

}  // namespace

Summary summarize_route(const std::filesystem::path& path) {
  std::error_code error;
  const bool is_video = path.extension() == ".hevc" || path.extension() == ".ts";
  if (std::filesystem::is_regular_file(path, error) && !is_video) return summarize_openpilot_log(path);
  return summarize_segments(find_route(path));
}

}  // namespace camwarp
