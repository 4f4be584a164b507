#include "msgs/frames.h"

#include <algorithm>

#include "common/error.h"
#include "msgs/internal/stream_reader.h"
#include "msgs/internal/stream_writer.h"

namespace camwarp {
namespace {

StreamWriter::Slots slots_for(const FrameLayout& layout, int count, std::span<const int> own_fds) {
  layout.check(kMaxFrameBytes);
  return {layout.end(), own_fds.empty() ? count : static_cast<int>(own_fds.size()), own_fds};
}

// A clock may begin at 0, so that is a time in a stream's first frame.
bool lacks_capture_time(const FrameInfo& info) { return info.capture_ns == 0 && info.sequence > 1 && !info.replayed; }

}  // namespace

struct FramePublisher::Impl {
  Impl(const Endpoint& endpoint, const StreamWriter::Options& stream, const StreamWriter::Slots& slots)
      : writer(endpoint, stream, slots) {}

  Message& describe(const FrameInfo& info) {
    message.frame.info = info;
    message.frame.info.replayed = options.replayed || options.lossless;
    return message;
  }

  Calibration& attach(const Calibration& calibration) {
    check(calibration);
    std::vector<Calibration>& attached = message.frame.calibrations;
    auto place = std::ranges::find(attached, calibration.camera, &Calibration::camera);
    if (place == attached.end()) {
      if (attached.size() == kMaxCameras)
        refuse("a frame can carry the calibrations of {} cameras at most", kMaxCameras);
      place = attached.emplace(place);
    }
    *place = calibration;
    place->publish_ns = boottime_ns();
    return *place;
  }

  StreamWriter writer;
  FramePublisherOptions options;
  Message message{.kind = Message::Kind::kFrame};
};

FramePublisher::FramePublisher(const Bus& bus, std::string_view name, const FrameLayout& layout,
                               const FramePublisherOptions& options)
    : impl_(std::make_unique<Impl>(
          Endpoint::frames(bus, name),
          StreamWriter::Options{
              .name = fmt::format("camera \"{}\"", name), .send_inline = options.send_inline, .needs_daemon = true},
          slots_for(layout, options.slots, options.slot_fds))) {
  impl_->options = options;
  impl_->message.lossless = options.lossless;
  impl_->message.frame.layout = layout;
}

FramePublisher::FramePublisher(FramePublisher&&) noexcept = default;
FramePublisher::~FramePublisher() = default;

std::span<uint8_t> FramePublisher::begin() { return impl_->writer.begin(); }
void FramePublisher::publish(const FrameInfo& info) { impl_->writer.publish(impl_->describe(info)); }
void FramePublisher::withdraw_slot(int slot) { impl_->writer.withdraw_slot(slot); }
void FramePublisher::publish_slot(int slot, const FrameInfo& info) {
  impl_->writer.publish_slot(slot, impl_->describe(info));
}

void FramePublisher::restart(const FrameLayout& layout, std::span<const int> slot_fds) {
  impl_->writer.restart(slots_for(layout, impl_->options.slots, slot_fds));
  impl_->message.frame.layout = layout;
}

void FramePublisher::promise_nothing_before(int64_t capture_ns) {
  if (impl_->options.lossless) impl_->writer.promise_nothing_before(capture_ns);
}

uint64_t FramePublisher::attach_calibration(const Calibration& calibration) {
  Calibration& attached = impl_->attach(calibration);
  if (attached.id == 0) attached.id = random_id();
  return attached.id;
}

void FramePublisher::attach_rig_pose(std::string_view camera) { impl_->attach({.camera = std::string(camera)}); }

bool FramePublisher::wait_for_daemon(Timeout timeout) { return impl_->writer.wait_for_readers(timeout); }
bool FramePublisher::wait_for_room(Timeout timeout) { return impl_->writer.wait_for_room(timeout); }
bool FramePublisher::wait_until_read(Timeout timeout) { return impl_->writer.wait_until_read(timeout); }
bool FramePublisher::finish(Timeout timeout) { return impl_->writer.finish(timeout); }

struct FrameSubscriber::Impl {
  Impl(const Endpoint& endpoint, const StreamReader::Options& options) : reader(endpoint, options) {}

  // Keeps the storage of both lists, so that a change of pose allocates nothing.
  void note_calibrations(const std::vector<Calibration>& carried, bool restarted) {
    for (const Calibration& calibration : carried) {
      if (!restarted && std::ranges::find(known, calibration) != known.end()) continue;
      if (fresh_count == fresh.size()) fresh.emplace_back();
      fresh[fresh_count++] = calibration;
    }
    known = carried;
  }

  StreamReader reader;
  std::vector<Calibration> known;
  std::vector<Calibration> fresh;
  size_t fresh_count = 0;
};

FrameSubscriber::FrameSubscriber(const Bus& bus, std::string_view name, const FrameSubscriberOptions& options)
    : impl_(std::make_unique<Impl>(
          Endpoint::frames(bus, name),
          StreamReader::Options{
              .kind = Message::Kind::kFrame, .delivery = options.delivery, .is_daemon = options.is_daemon})) {}

FrameSubscriber::FrameSubscriber(FrameSubscriber&&) noexcept = default;
FrameSubscriber::~FrameSubscriber() = default;

std::optional<Frame> FrameSubscriber::next(Timeout timeout) {
  impl_->fresh_count = 0;
  Frame frame;
  const Message* message = impl_->reader.next(Deadline(timeout), frame.buffer);
  if (message == nullptr) return std::nullopt;
  frame.info = message->frame.info;
  frame.info.stream_id = message->stream_id;
  frame.info.sequence = message->sequence;
  frame.info.publish_ns = message->publish_ns;
  frame.info.lossless = message->lossless;
  frame.info.replayed |= message->lossless;
  if (lacks_capture_time(frame.info)) frame.info.capture_ns = frame.info.publish_ns;
  frame.layout = message->frame.layout;
  impl_->note_calibrations(message->frame.calibrations, restarted());
  return frame;
}

std::span<const Calibration> FrameSubscriber::new_calibrations() const {
  return std::span(impl_->fresh).first(impl_->fresh_count);
}

void FrameSubscriber::acknowledge(const FrameInfo& frame) {
  if (frame.lossless) impl_->reader.acknowledge(frame.stream_id, frame.sequence);
}

std::optional<FramePromise> FrameSubscriber::take_promise() { return impl_->reader.take_promise(); }
bool FrameSubscriber::restarted() const { return impl_->reader.restarted(); }
int FrameSubscriber::fd() const { return impl_->reader.fd(); }
bool FrameSubscriber::ended() const { return impl_->reader.ended(); }
bool FrameSubscriber::has_publisher() const { return impl_->reader.has_publisher(); }
bool FrameSubscriber::has_new_publisher() const { return impl_->reader.has_new_publisher(); }
const StreamCounts& FrameSubscriber::counts() const { return impl_->reader.counts(); }

}  // namespace camwarp
