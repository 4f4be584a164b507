#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <variant>

namespace camwarp::openpilot {

// The values are openpilot's; a newer release may log others.
enum class Device : uint16_t { kUnknown = 0, kNeo = 1, kTici = 4, kPc = 5, kTizi = 6, kMici = 7 };
enum class Sensor : uint16_t { kUnknown, kAr0231, kOx03c10, kOs04c10 };
enum class CalibrationStatus : uint16_t { kUncalibrated, kCalibrated, kInvalid, kRecalibrating };

// kPreview is qcamera.ts, the small copy of the road video.
enum class Video : uint8_t { kRoad, kWide, kDriver, kPreview };

// From initData or deviceState; the latter has no version.
struct DeviceInfo {
  Device device = Device::kUnknown;
  std::string version;
};

struct LiveCalibration {
  std::array<double, 3> rpy_rad{};  // rpyCalib, always finite: a pose's `openpilot_rpy`.
  CalibrationStatus status = CalibrationStatus::kUncalibrated;
};

struct CameraState {
  Video camera = Video::kRoad;
  uint32_t frame_id = 0;
  Sensor sensor = Sensor::kUnknown;
};

struct EncodeIndex {
  Video video = Video::kRoad;
  uint32_t frame_id = 0;
  int32_t segment = 0;
  uint32_t position = 0;   // In that segment's video.
  int64_t capture_ns = 0;  // Start of frame; end of frame where only that is logged; else 0.
  int64_t end_ns = 0;      // End of frame, where both are logged; else 0.
};

struct Event {
  int64_t log_ns = 0;  // On the clock of the capture times.
  bool valid = false;
  // std::monostate: a message that camwarp has no use for, or a calibration without three finite angles.
  std::variant<std::monostate, DeviceInfo, LiveCalibration, CameraState, EncodeIndex> payload;
};

// Decodes one unpacked message, at any alignment. Throws InputError if it is malformed.
Event decode_event(std::span<const uint8_t> message);

}  // namespace camwarp::openpilot
