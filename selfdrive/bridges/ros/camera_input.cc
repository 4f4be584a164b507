#include "selfdrive/bridges/ros/camera_input.h"

#include <utility>

#include "common/clock.h"
#include "selfdrive/recordings/ros/camera_info.h"
#include "selfdrive/recordings/video/file_recording.h"

namespace camwarp::ros {
namespace {

constexpr int64_t kSilenceNs = 3 * kNsPerSecond;

}  // namespace

void CameraInput::Subscription::fit(const Node& node, Type usual) {
  const std::optional<Offer> heard = node.offer(topic);
  const bool is_readable =
      heard && heard->type && (is_picture(usual) ? is_picture(*heard->type) : heard->type == usual);
  Offer wanted = is_readable ? *heard : reader ? offer : Offer{usual};
  wanted.is_latched &= !is_picture(usual);  // A picture that was kept for us is an old one.
  if (reader && wanted == offer) return;
  offer = wanted;
  reader.emplace(node.subscriber(), topic, name_of(offer.type.value()), offer.is_latched);
}

CameraInput::CameraInput(const Node& node, const Bus& bus, const Rig& rig, int source)
    : node_(node),
      name_(rig.sources[source].name),
      pictures_{absolute_topic(rig.sources[source].ros.value().topic)},
      layout_(FrameLayout::packed(rig.sources[source].size, rig.sources[source].format)),
      publisher_(bus, name_, layout_),
      infos_{info_topic_of(rig.sources[source], pictures_.topic)},
      last_message_ns_(boottime_ns()) {
  follow(rig);
}

void CameraInput::relay(Timeout timeout) {
  pictures_.fit(node_, without_transport(pictures_.topic) == pictures_.topic ? Type::kImage : Type::kCompressedImage);
  pictures_.reader->wait(timeout);
  Sample newest;
  uint64_t taken = 0;
  for (; Sample sample = pictures_.reader->take(); ++taken) newest = std::move(sample);
  if (!newest) return;
  messages_ += taken;

  std::unique_lock lock(mutex_);
  if (new_options_) reader_.emplace(*std::exchange(new_options_, std::nullopt), pictures_.topic);
  last_message_ns_ = boottime_ns();
  skipped_ += taken - 1;
  lock.unlock();
  try {
    const Picture picture = parse_picture({.type = *pictures_.offer.type, .bytes = bytes_of(newest)});
    publish(picture);
    lock.lock();
    frame_ = picture.header.frame_id;
    last_was_dropped_ = false;
    ++published_;
  } catch (const InputError& error) {
    lock.lock();
    last_error_ = error.what();
    last_was_dropped_ = true;
    ++dropped_;
  }
}

void CameraInput::publish(const Picture& picture) {
  const Frame frame = reader_->read(picture);
  if (const FrameLayout layout = without_padding(frame.layout); layout != layout_) {
    publisher_.restart(layout);
    layout_ = layout;
  }
  copy_frame(frame.layout, frame.buffer.bytes, layout_, publisher_.begin());
  const int64_t stamp_ns = picture.header.stamp_ns;
  publisher_.publish({.frame_id = messages_ - 1, .capture_ns = stamp_ns != 0 ? stamp_ns : dds_time()});
}

void CameraInput::follow(const Rig& rig) {
  const int index = rig.find_source(name_);
  if (index < 0) return;
  const RigSource& source = rig.sources[index];
  const CameraModel& first = rig.cameras[source.cameras.front()].model;
  camera_ = first.size == source.size ? std::optional(first) : std::nullopt;
  const std::lock_guard lock(mutex_);
  new_options_ = video_options(rig, index, {});
}

void CameraInput::take_infos() {
  infos_.fit(node_, Type::kCameraInfo);
  while (const Sample sample = infos_.reader->take()) {
    try {
      info_ = parse_camera_info({.type = Type::kCameraInfo, .bytes = bytes_of(sample)});
    } catch (const BadMessage&) {
      ++bad_infos_;
    }
  }
}

Diagnostic CameraInput::diagnose() {
  take_infos();
  const std::string difference = camera_ && info_ ? disagreement(*camera_, *info_, is_rectified(pictures_.topic)) : "";
  const std::optional<Offer> offer = node_.offer(pictures_.topic);

  const std::lock_guard lock(mutex_);
  Diagnostic report{.name = "topic " + pictures_.topic, .message = "OK"};
  report.values = {{"camera", name_},
                   {"frames", std::to_string(published_)},
                   {"skipped", std::to_string(skipped_)},
                   {"dropped", std::to_string(dropped_)},
                   {"bad CameraInfo", std::to_string(bad_infos_)}};
  const auto say = [&](Diagnostic::Level level, std::string message) {
    report.level = level;
    report.message = std::move(message);
    return report;
  };
  const bool has_new_drops = std::exchange(dropped_before_, dropped_) != dropped_;
  if (boottime_ns() - last_message_ns_ > kSilenceNs && !has_new_drops) {
    return say(Diagnostic::Level::kError,
               !offer ? "nobody publishes it. Check its name and ROS_DOMAIN_ID."
               : offer->type && is_picture(*offer->type)
                   ? "it has a publisher, but no whole picture comes. Large ones need large socket buffers."
                   : "its messages are neither Image nor CompressedImage");
  }
  if (has_new_drops || last_was_dropped_) {
    return say(last_was_dropped_ ? Diagnostic::Level::kError : Diagnostic::Level::kWarning,
               "pictures are dropped: " + last_error_);
  }
  return difference.empty() ? report : say(Diagnostic::Level::kWarning, difference);
}

std::string CameraInput::frame() const {
  const std::lock_guard lock(mutex_);
  return frame_;
}

}  // namespace camwarp::ros
