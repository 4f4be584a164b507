#include "selfdrive/sources/openpilot/events.h"

#include <capnp/serialize.h>

#include <cmath>
#include <cstring>

#include "common/error.h"
#include "selfdrive/sources/openpilot/events.capnp.h"

namespace camwarp::openpilot {
namespace {

using Payload = decltype(Event::payload);

// Keeps every sum and difference of two times inside int64.
int64_t time_ns(uint64_t logged) {
  if (logged >= uint64_t{1} << 62) refuse("malformed openpilot message: its time is {} ns", logged);
  return static_cast<int64_t>(logged);
}

Payload live_calibration(wire::LiveCalibration::Reader message) {
  const auto rpy = message.getRpy();
  if (rpy.size() != 3 || !std::isfinite(rpy[0]) || !std::isfinite(rpy[1]) || !std::isfinite(rpy[2])) return {};
  const int status = message.getStatus() != 0 ? message.getStatus() : message.getOldStatus();
  return LiveCalibration{{rpy[0], rpy[1], rpy[2]}, static_cast<CalibrationStatus>(status)};
}

Payload camera_state(Video camera, capnp::AnyPointer::Reader payload) {
  const auto message = payload.getAs<wire::CameraState>();
  return CameraState{camera, message.getFrameId(), static_cast<Sensor>(message.getSensor())};
}

Payload encode_index(Video video, capnp::AnyPointer::Reader payload) {
  const auto message = payload.getAs<wire::EncodeIndex>();
  const uint64_t capture_ns = message.getTimestampSof() != 0 ? message.getTimestampSof() : message.getTimestampEof();
  const uint64_t end_ns = message.getTimestampSof() != 0 ? message.getTimestampEof() : 0;
  return EncodeIndex{
      video,          message.getFrameId(), message.getSegmentNum(), message.getSegmentId(), time_ns(capture_ns),
      time_ns(end_ns)};
}

Payload payload_of(wire::Event::Reader event) {
  const capnp::AnyPointer::Reader payload = event.getPayload();
  switch (event.getTag()) {
    case wire::INIT_DATA_TAG: {
      const auto message = payload.getAs<wire::InitData>();
      return DeviceInfo{static_cast<Device>(message.getDeviceType()), message.getVersion().cStr()};
    }
    case wire::DEVICE_STATE_TAG:
      return DeviceInfo{static_cast<Device>(payload.getAs<wire::DeviceState>().getDeviceType())};
    case wire::LIVE_CALIBRATION_TAG:
      return live_calibration(payload.getAs<wire::LiveCalibration>());
    case wire::ROAD_CAMERA_STATE_TAG:
      return camera_state(Video::kRoad, payload);
    case wire::WIDE_CAMERA_STATE_TAG:
      return camera_state(Video::kWide, payload);
    case wire::DRIVER_CAMERA_STATE_TAG:
      return camera_state(Video::kDriver, payload);
    case wire::ROAD_ENCODE_INDEX_TAG:
      return encode_index(Video::kRoad, payload);
    case wire::WIDE_ENCODE_INDEX_TAG:
      return encode_index(Video::kWide, payload);
    case wire::DRIVER_ENCODE_INDEX_TAG:
      return encode_index(Video::kDriver, payload);
    case wire::PREVIEW_ENCODE_INDEX_TAG:
      return encode_index(Video::kPreview, payload);
    default:
      return {};
  }
}

}  // namespace

Event decode_event(std::span<const uint8_t> message) {
  if (message.empty() || message.size() % sizeof(capnp::word) != 0) {
    refuse("malformed openpilot message: {} bytes are not whole words", message.size());
  }
  kj::ArrayPtr<const capnp::word> words(reinterpret_cast<const capnp::word*>(message.data()),
                                        message.size() / sizeof(capnp::word));
  kj::Array<capnp::word> aligned;
  if (reinterpret_cast<uintptr_t>(message.data()) % sizeof(capnp::word) != 0) {
    aligned = kj::heapArray<capnp::word>(words.size());
    std::memcpy(aligned.asBytes().begin(), message.data(), message.size());
    words = aligned;
  }
  try {
    capnp::FlatArrayMessageReader reader(words);
    const auto event = reader.getRoot<wire::Event>();
    return {time_ns(event.getLogMonoTime()), event.getValid(), payload_of(event)};
  } catch (const kj::Exception& error) {
    refuse("malformed openpilot message: {}", error.getDescription().cStr());
  }
}

}  // namespace camwarp::openpilot
