#include "selfdrive/sources/openpilot/calibration_feed.h"

#include "common/clock.h"
#include "common/error.h"

namespace camwarp::openpilot {
namespace {

constexpr int64_t kPollNs = 20 * kNsPerMs;
constexpr size_t kMaxMessageBytes = 8192;

}  // namespace

CalibrationFeed::CalibrationFeed() : queue_({"liveCalibration", "extrinsicsCalibration"}), message_(kMaxMessageBytes) {}

int64_t CalibrationFeed::due_ns() const { return (polled_ns_ / kPollNs + 1) * kPollNs; }

std::optional<LiveCalibration> CalibrationFeed::next(int64_t now_ns) {
  if (std::exchange(polled_ns_, now_ns) / kNsPerSecond != now_ns / kNsPerSecond) {
    queue_.look_for_queues();
    if (!queue_.problem().empty()) reject(queue_.problem());
  }
  const uint64_t count = queue_.count();
  if (std::exchange(count_, count) == count) return std::nullopt;
  const std::optional<size_t> length = queue_.read_newest(message_);
  if (!length) return std::nullopt;
  try {
    if (*length > message_.size()) refuse("it has {} bytes, past the limit of {}", *length, message_.size());
    const Event event = decode_event(std::span(message_).first(*length));
    const auto* calibration = std::get_if<LiveCalibration>(&event.payload);
    if (calibration == nullptr) refuse("it does not hold three finite angles");
    if (last_ && last_->rpy_rad == calibration->rpy_rad && last_->status == calibration->status) return std::nullopt;
    last_ = *calibration;
    return last_;
  } catch (const InputError& error) {
    reject(error.what());
    return std::nullopt;
  }
}

void CalibrationFeed::reject(std::string_view cause) {
  ++rejected_;
  last_error_ = cause;
}

}  // namespace camwarp::openpilot
