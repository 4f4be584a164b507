#include "selfdrive/bridges/capture/camera_stream.h"

#include <cmath>
#include <utility>

#include "common/clock.h"
#include "common/log.h"
#include "selfdrive/recordings/video/file_recording.h"

namespace camwarp {
namespace {

// Half stay with the driver, and half hold the latest frames for the readers.
constexpr int kBuffers = 10;
constexpr int kFewestToShare = 4;
constexpr int64_t kRateWindowNs = 3 * kNsPerSecond;
constexpr double kRateTolerance = 0.1;

clockid_t clock_of(const RigSource& source) {
  if (source.clock == CaptureClock::kBoottime) return CLOCK_BOOTTIME;
  return source.clock == CaptureClock::kRealtime ? CLOCK_REALTIME : CLOCK_MONOTONIC;
}

std::vector<int> numbers_of(const std::vector<UniqueFd>& fds) {
  std::vector<int> numbers;
  numbers.reserve(fds.size());
  for (const UniqueFd& fd : fds) numbers.push_back(fd.get());
  return numbers;
}

}  // namespace

CameraStream::CameraStream(const Bus& bus, const Rig& rig, int source)
    : source_(rig.sources[static_cast<size_t>(source)]),
      camera_(
          source_.v4l2->device,
          {.size = source_.size, .format = source_.format, .rate_hz = source_.v4l2->rate_hz, .stride = source_.stride},
          kBuffers, clock_of(source_)),
      exported_(camera_.buffer_count() >= kFewestToShare ? camera_.export_buffers() : std::vector<UniqueFd>()),
      slot_fds_(numbers_of(exported_)),
      layout_(camera_.mode().is_jpeg ? FrameLayout::packed(source_.size, source_.format) : camera_.mode().layout),
      publisher_(bus, source_.name, layout_, {.slot_fds = slot_fds_}) {
  held_.reserve(slot_fds_.size());
  if (camera_.mode().is_jpeg) decoder_.emplace(video_options(rig, source, {}));
}

std::string CameraStream::describe() const {
  const std::string_view way = decoder_ ? "decoded" : slot_fds_.empty() ? "copied once" : "in the driver's buffers";
  return fmt::format("{} gives {}, {}", camera_.path(), camera_.mode().describe(), way);
}

bool CameraStream::publish_next() {
  const std::optional<V4l2Shot> shot = camera_.next();
  if (!shot) return false;
  if (!slot_fds_.empty()) {
    publish_in_place(*shot);
  } else {
    decoder_ ? publish_decoded(*shot) : publish_copy(*shot);
    camera_.give_back(shot->buffer);
  }
  check_rate(shot->info);
  return true;
}

void CameraStream::publish_in_place(const V4l2Shot& shot) {
  // A driver tells only with a frame whether a header comes before it.
  if (!shot.info.incomplete && shot.header_bytes != layout_.planes[0].offset) {
    layout_ = camera_.mode().layout;
    for (int plane = 0; plane < layout_.plane_count(); ++plane) {
      layout_.planes[static_cast<size_t>(plane)].offset += shot.header_bytes;
    }
    for (const int buffer : held_) publisher_.withdraw_slot(buffer);
    publisher_.restart(layout_, slot_fds_);
  }
  publisher_.publish_slot(shot.buffer, shot.info);
  held_.push_back(shot.buffer);
  if (held_.size() <= slot_fds_.size() / 2) return;
  publisher_.withdraw_slot(held_.front());
  camera_.give_back(held_.front());
  held_.erase(held_.begin());
}

void CameraStream::publish_copy(const V4l2Shot& shot) {
  camera_.copy(shot, publisher_.begin());
  publisher_.publish(shot.info);
}

// A frame that cannot be decoded is published as incomplete, so that the daemon counts it.
void CameraStream::publish_decoded(const V4l2Shot& shot) {
  FrameInfo info = shot.info;
  const std::span<uint8_t> slot = publisher_.begin();
  try {
    if (!info.incomplete) {
      const Frame frame = decoder_->decode(shot.parts[0], camera_.path());
      copy_frame(frame.layout, frame.buffer.bytes, layout_, slot);
    }
  } catch (const InputError&) {
    info.incomplete = true;
  }
  publisher_.publish(info);
}

// Many drivers cannot tell their rate, and a USB camera slows down in the dark whatever it has promised.
void CameraStream::check_rate(const FrameInfo& frame) {
  if (!window_start_ || frame.frame_id <= window_start_->frame_id) window_start_ = frame;
  const int64_t elapsed_ns = frame.capture_ns - window_start_->capture_ns;
  if (elapsed_ns < kRateWindowNs) return;
  const double rate_hz =
      static_cast<double>(frame.frame_id - window_start_->frame_id) * kNsPerSecond / static_cast<double>(elapsed_ns);
  window_start_ = frame;
  const std::optional<double> wanted_hz = source_.v4l2->rate_hz;
  const bool is_off = wanted_hz && std::abs(rate_hz / *wanted_hz - 1) > kRateTolerance;
  if (const bool was_off = std::exchange(rate_is_off_, is_off); is_off && !was_off) {
    log_warning("camera \"{}\" runs at {:.1f} Hz, not the {} that the rig asks for. Check its exposure and trigger.",
                source_.name, rate_hz, *wanted_hz);
  }
}

}  // namespace camwarp
