#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "selfdrive/recordings/route/route_files.h"
#include "selfdrive/sources/openpilot/events.h"

namespace camwarp {

struct TimedCalibration {
  int64_t log_ns = 0;
  openpilot::LiveCalibration calibration;
};

// What camwarp needs of one rlog or qlog.
struct OpenpilotLog {
  openpilot::DeviceInfo device;
  openpilot::Sensor road_sensor = openpilot::Sensor::kUnknown;
  bool has_wide_camera = false;
  std::vector<TimedCalibration> calibrations;  // By time.
  // By openpilot::Video, then by position in the video, each position once. Every entry has a capture time.
  std::array<std::vector<openpilot::EncodeIndex>, kRouteVideoFiles.size()> indexes;
  size_t messages = 0;
  // Empty for a sound log; otherwise words that follow its name: "is cut short: ...".
  std::string damage;

  // Older logs have no index of qcamera.ts, whose frames are then the road video's.
  const std::vector<openpilot::EncodeIndex>& index(openpilot::Video video) const;
};

// `bytes` are a whole log file: raw, bzip2 or zstd. Never throws for bad bytes: it keeps all before the damage.
OpenpilotLog parse_openpilot_log(std::span<const uint8_t> bytes);
// The same for a file. One that cannot be read is all damage.
OpenpilotLog read_openpilot_log(const std::filesystem::path& path);

// The segment's rlog, or its qlog where that says more. `damage` begins with the file's name.
OpenpilotLog read_segment_log(const RouteSegment& segment);

}  // namespace camwarp
