#include "selfdrive/recordings/route/route_rig.h"

#include "common/error.h"
#include "selfdrive/recordings/route/route.h"
#include "selfdrive/recordings/video/video.h"

namespace camwarp {
namespace {

using openpilot::Sensor;
using openpilot::Video;

OpenpilotDevice logged_device(const OpenpilotLog& log) {
  switch (log.road_sensor) {
    case Sensor::kAr0231:
    case Sensor::kOx03c10:
      return OpenpilotDevice::kTici;
    case Sensor::kOs04c10:
      return OpenpilotDevice::kMici;
    case Sensor::kUnknown:
      if (log.device.device == openpilot::Device::kNeo) return OpenpilotDevice::kNeo;
      return log.device.device == openpilot::Device::kMici ? OpenpilotDevice::kMici : OpenpilotDevice::kTici;
  }
  refuse("the log names image sensor {}, whose lens camwarp does not know. Describe the cameras with --config RIG.",
         static_cast<int>(log.road_sensor));
}

// The first that names a sensor or is whole.
OpenpilotLog first_log(const RouteFiles& route) {
  OpenpilotLog best;
  for (const RouteSegment& segment : route.segments) {
    OpenpilotLog log = read_segment_log(segment);
    if (log.road_sensor != Sensor::kUnknown || (log.damage.empty() && log.messages > 0)) return log;
    if (best.messages == 0) best = std::move(log);
  }
  if (best.messages == 0) {
    refuse("route {} has no log that can be read: {}. Video alone plays with --config RIG --input road=FILE.",
           route.name, best.damage);
  }
  return best;
}

}  // namespace

Video road_video(const RouteFiles& route) {
  return route.has(Video::kRoad) || !route.has(Video::kPreview) ? Video::kRoad : Video::kPreview;
}

OpenpilotRig fit_to_route(const RouteFiles& route, std::optional<OpenpilotRig> wanted) {
  const OpenpilotLog log = first_log(route);
  OpenpilotRig rig = wanted ? *wanted : OpenpilotRig{.device = logged_device(log)};
  rig.wide = route.has(Video::kWide) && rig.device != OpenpilotDevice::kNeo;
  // The narrow camera sees only the middle of that view, and the rest would be smear.
  rig.big_img = rig.wide || rig.device == OpenpilotDevice::kNeo || !log.has_wide_camera;
  rig.driver = route.has(Video::kDriver);
  rig.live = false;
  if (road_video(route) == Video::kRoad) return rig;

  std::string first_error;
  for (const RouteSegment& segment : route.segments) {
    if (segment.video(Video::kPreview).empty()) continue;
    try {
      rig.road_size = video_size(segment.video(Video::kPreview));
      return rig;
    } catch (const InputError& error) {
      if (first_error.empty()) first_error = error.what();
    }
  }
  refuse("{}", first_error);
}

RigText rig_of_route(const std::filesystem::path& path) { return fit_to_route(find_route(path)).text(); }

}  // namespace camwarp
