#include "msgs/internal/stream_writer.h"

#include "common/error.h"
#include "common/log.h"

namespace camwarp {
namespace {

constexpr int kLingerMs = 250;
constexpr int kMostHeardAtOnce = 1024;

Roster claim(const Endpoint& endpoint, const std::string& name) {
  Roster roster(endpoint);
  roster.claim_publisher("a publisher for " + name);
  return roster;
}

// ZeroMQ learns only at every half queue how much of it has been sent, so a lossless window needs twice the room.
int queue_for(int messages) { return 2 * messages + 4; }

// A ring of frames, and a promise for each frame that the other cameras may send meanwhile.
constexpr int kMostNotices = kMaxSlots + 8 * kMaxCameras;

}  // namespace

StreamWriter::StreamWriter(const Endpoint& endpoint, const Options& options, const Slots& slots)
    : options_(options),
      roster_(claim(endpoint, options.name)),
      ring_path_(endpoint.ring_path()),
      notices_file_(endpoint.socket_path()),
      copies_file_(endpoint.inline_path()),
      notices_(Socket::Type::kXpub,
               {.send_queue = queue_for(options.send_inline ? slots.count : kMostNotices), .linger_ms = kLingerMs}),
      copies_(Socket::Type::kXpub, {.send_queue = queue_for(2), .linger_ms = kLingerMs}) {
  restart(slots);
  notices_.bind(notices_file_);
  copies_.bind(copies_file_);
}

void StreamWriter::restart(const Slots& slots) {
  if (options_.send_inline && slots.payload_bytes > kMaxInlineBytes) {
    refuse("{} bytes are too many to send inline: the limit is {}. Use a ring.", slots.payload_bytes, kMaxInlineBytes);
  }
  auto ring = std::make_unique<Ring>(random_id(), slots.count, slots.payload_bytes, slots.own_fds);
  ring_server_.reset();
  ring_ = std::move(ring);
  stream_id_ = ring_->description().id;
  payload_bytes_ = slots.payload_bytes;
  slot_count_ = slots.count;
  sequence_ = 0;
  begun_ = ended_ = false;
  pacers_.restart(stream_id_);
  watchers_.restart(stream_id_);
  roster_.announce_stream(stream_id_);
  if (!options_.send_inline) ring_server_.emplace(*ring_, ring_path_);
}

void StreamWriter::check_slot(int slot) const {
  if (slot < 0 || slot >= slot_count_) refuse("{} has no slot {}, only 0 to {}", options_.name, slot, slot_count_ - 1);
}

std::span<uint8_t> StreamWriter::begin() {
  const size_t slot = sequence_ % slot_count_;
  if (ring_->bytes(slot).empty()) refuse("the slots of {} are read-only: use publish_slot()", options_.name);
  if (!std::exchange(begun_, true)) {
    ring_->withdraw(slot);
    begin_dma_buf_write(ring_->dma_buf_fd(slot));
  }
  return ring_->bytes(slot).first(payload_bytes_);
}

void StreamWriter::publish(Message& message) {
  if (!std::exchange(begun_, false)) throw std::logic_error("publish() without begin()");
  const int slot = static_cast<int>(sequence_ % slot_count_);
  end_dma_buf_write(ring_->dma_buf_fd(slot));
  publish_slot(slot, message);
}

std::span<const uint8_t> StreamWriter::earlier(int age) const {
  if (age < 1 || age >= slot_count_ || static_cast<uint64_t>(age) > sequence_) return {};
  return ring_->bytes((sequence_ - age) % slot_count_).first(payload_bytes_);
}

void StreamWriter::withdraw_slot(int slot) {
  check_slot(slot);
  ring_->withdraw(slot);
}

void StreamWriter::publish_slot(int slot, Message& message) {
  check_slot(slot);
  ring_->stamp(slot, ++sequence_);
  ended_ = false;
  message.stream_id = stream_id_;
  message.sequence = sequence_;
  message.slot = slot;
  message.publish_ns = boottime_ns();
  if (options_.send_inline) {
    send_inline_copy(slot, message, notices_);
  } else {
    notices_.send(serialize(message, notice_scratch_));
  }
  // The rest comes after the notice, so that it adds nothing to the latency.
  hear_readers();
  if (!message.lossless) pacers_.release(sequence_);
  if (copies_wanted_) send_inline_copy(slot, message, copies_);
}

void StreamWriter::send_inline_copy(int slot, Message& message, Socket& socket) {
  if (payload_bytes_ > kMaxInlineBytes) return;
  const int dma_buf_fd = ring_->dma_buf_fd(slot);
  // A slot that we cannot write has no lasting mapping.
  const Mapping borrowed = ring_->bytes(slot).empty()
                               ? Mapping(ring_->fds()[slot + 1].get(), payload_bytes_, Mapping::Access::kReadOnly)
                               : Mapping();
  const DmaBufRead reading(dma_buf_fd);
  message.data = borrowed.size() > 0 ? borrowed.bytes() : ring_->bytes(slot).first(payload_bytes_);
  socket.send(serialize(message, copy_scratch_));
  message.data = {};
}

void StreamWriter::hear_readers() {
  // ZeroMQ reports the first subscription to a topic and the last to leave it.
  const auto follow_empty_topic = [](Bytes message, bool& is_wanted) {
    if (message.size() == 1 && message[0] <= kSubscribe) is_wanted = message[0] == kSubscribe;
  };
  std::optional<Bytes> heard;
  for (int i = 0; i < kMostHeardAtOnce && (heard = notices_.receive()); ++i) {
    pacers_.hear(*heard, sequence_);
    watchers_.hear(*heard, sequence_);
    follow_empty_topic(*heard, notices_wanted_);
  }
  for (int i = 0; i < kMostHeardAtOnce && (heard = copies_.receive()); ++i) follow_empty_topic(*heard, copies_wanted_);
}

bool StreamWriter::wait_until(uint64_t sequence, bool end, Timeout timeout) {
  const Deadline deadline(timeout);
  do {
    hear_readers();
    if (!end) pacers_.find_newcomers(roster_);
    if (pacers_.all_reached(sequence, end) && (end || !options_.needs_daemon || pacers_.has_daemon())) {
      held_up_since_ns_ = 0;
      return true;
    }
    if (held_up_since_ns_ == 0) held_up_since_ns_ = boottime_ns();
    if (options_.patience && boottime_ns() - held_up_since_ns_ > options_.patience->count() * kNsPerMs) {
      log_warning("{}: a consumer of every tensor has taken none for {} s; going on without it", options_.name,
                  options_.patience->count() / 1000);
      pacers_.leave_behind(sequence, end);
      held_up_since_ns_ = 0;
      return true;
    }
  } while (deadline.wait(fd(), Roster::kInterval));
  return false;
}

// The message whose slot begin() would take; 0 while there is a free one.
uint64_t StreamWriter::oldest_in_ring() const {
  const auto slots = static_cast<uint64_t>(slot_count_);
  return sequence_ < slots ? 0 : sequence_ + 1 - slots;
}

bool StreamWriter::wait_for_room(Timeout timeout) { return wait_until(oldest_in_ring(), false, timeout); }

Bytes StreamWriter::serialize_mark(Message::Kind kind) {
  mark_.kind = kind;
  mark_.stream_id = stream_id_;
  mark_.sequence = sequence_;
  mark_.publish_ns = boottime_ns();
  return serialize(mark_, notice_scratch_);
}

void StreamWriter::promise_nothing_before(int64_t capture_ns) {
  hear_readers();
  // A reader that holds a whole ring of frames waits for none, and promises would only fill its queue.
  if (ended_ || (oldest_in_ring() > 0 && !pacers_.all_reached(oldest_in_ring(), false))) return;
  mark_.nothing_before_ns = capture_ns;
  notices_.send(serialize_mark(Message::Kind::kPromise));
}

bool StreamWriter::finish(Timeout timeout) {
  if (!std::exchange(ended_, true)) {
    hear_readers();
    pacers_.expect_end();
    watchers_.expect_end();
    const Bytes bytes = serialize_mark(Message::Kind::kEndOfStream);
    notices_.send(bytes);
    copies_.send(bytes);
  }
  return wait_until(sequence_, true, timeout);
}

bool StreamWriter::has_readers() {
  hear_readers();
  return notices_wanted_ || copies_wanted_ || roster_.find({kPacerIds.first, kWatcherIds.last});
}

bool StreamWriter::wait_for_watchers(Timeout timeout) {
  const Deadline deadline(timeout);
  do {
    hear_readers();
    if (!ended_) watchers_.find_newcomers(roster_);
    if (watchers_.all_reached(0, ended_)) return true;
  } while (deadline.wait(fd(), Roster::kInterval));
  return false;
}

}  // namespace camwarp
