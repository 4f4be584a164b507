#include "msgs/internal/stream_writer.h"

#include "common/error.h"
#include "common/log.h"

namespace camwarp {
namespace {

constexpr int kLingerMs = 250;
constexpr int kMostHeardAtOnce = 1024;
// A reader's lock can go without any descriptor saying so.
constexpr Timeout kRosterInterval{100};

Roster claim(const Endpoint& endpoint, const std::string& name) {
  Roster roster(endpoint);
  roster.claim_publisher("a publisher for " + name);
  return roster;
}

// ZeroMQ learns only at every half queue how much of it has been sent, so a lossless window needs twice the room.
int queue_for(int slots) { return 2 * slots + 4; }

}  // namespace

StreamWriter::StreamWriter(const Endpoint& endpoint, const Options& options)
    : options_(options),
      roster_(claim(endpoint, options.name)),
      ring_(stream_id_, options.slots, options.payload_bytes, options.own_slots),
      notices_file_(endpoint.socket_path()),
      copies_file_(endpoint.inline_path()),
      notices_(Socket::Type::kXpub,
               {.send_queue = queue_for(options.send_inline ? options.slots : 2 * kMaxSlots), .linger_ms = kLingerMs}),
      copies_(Socket::Type::kXpub, {.send_queue = queue_for(2), .linger_ms = kLingerMs}) {
  options_.own_slots = {};
  if (options.send_inline && options.payload_bytes > kMaxInlineBytes) {
    refuse("{} bytes are too many to send inline: the limit is {}. Use a ring.", options.payload_bytes,
           kMaxInlineBytes);
  }
  if (!options.send_inline) ring_server_.emplace(ring_, endpoint.ring_path());
  notices_.bind(notices_file_);
  copies_.bind(copies_file_);
}

void StreamWriter::check_slot(int slot) const {
  if (slot < 0 || slot >= options_.slots)
    refuse("{} has no slot {}, only 0 to {}", options_.name, slot, options_.slots - 1);
}

std::span<uint8_t> StreamWriter::begin() {
  const size_t slot = sequence_ % options_.slots;
  if (ring_.bytes(slot).empty()) refuse("the slots of {} are read-only: use publish_slot()", options_.name);
  if (!std::exchange(begun_, true)) {
    ring_.withdraw(slot);
    begin_dma_buf_write(ring_.dma_buf_fd(slot));
  }
  return ring_.bytes(slot).first(options_.payload_bytes);
}

void StreamWriter::publish(Message& message) {
  if (!std::exchange(begun_, false)) throw std::logic_error("publish() without begin()");
  const int slot = static_cast<int>(sequence_ % options_.slots);
  end_dma_buf_write(ring_.dma_buf_fd(slot));
  publish_slot(slot, message);
}

void StreamWriter::withdraw_slot(int slot) {
  check_slot(slot);
  ring_.withdraw(slot);
}

void StreamWriter::publish_slot(int slot, Message& message) {
  check_slot(slot);
  ring_.stamp(slot, ++sequence_);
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
  if (options_.payload_bytes > kMaxInlineBytes) return;
  const int dma_buf_fd = ring_.dma_buf_fd(slot);
  // A slot that we cannot write has no lasting mapping.
  const Mapping borrowed = ring_.bytes(slot).empty() ? Mapping(ring_.fds()[slot + 1].get(), options_.payload_bytes,
                                                               Mapping::Access::kReadOnly)
                                                     : Mapping();
  const DmaBufRead reading(dma_buf_fd);
  message.data = borrowed.size() > 0 ? borrowed.bytes() : ring_.bytes(slot).first(options_.payload_bytes);
  socket.send(serialize(message, copy_scratch_));
  message.data = {};
}

void StreamWriter::hear_readers() {
  std::optional<Bytes> heard;
  for (int i = 0; i < kMostHeardAtOnce && (heard = notices_.receive()); ++i) pacers_.hear(*heard, sequence_);
  // ZeroMQ reports the first subscription to a topic and the last to leave it.
  for (int i = 0; i < kMostHeardAtOnce && (heard = copies_.receive()); ++i) {
    if (heard->size() == 1 && (*heard)[0] <= kSubscribe) copies_wanted_ = (*heard)[0] == kSubscribe;
  }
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
  } while (deadline.wait(fd(), kRosterInterval));
  return false;
}

bool StreamWriter::wait_for_room(Timeout timeout) {
  const auto slots = static_cast<uint64_t>(options_.slots);
  return wait_until(sequence_ < slots ? 0 : sequence_ + 1 - slots, false, timeout);
}

bool StreamWriter::finish(Timeout timeout) {
  if (!std::exchange(ended_, true)) {
    hear_readers();
    pacers_.expect_end();
    const Message end{.kind = Message::Kind::kEndOfStream,
                      .stream_id = stream_id_,
                      .sequence = sequence_,
                      .publish_ns = boottime_ns()};
    const Bytes bytes = serialize(end, notice_scratch_);
    notices_.send(bytes);
    copies_.send(bytes);
  }
  return wait_until(sequence_, true, timeout);
}

}  // namespace camwarp
