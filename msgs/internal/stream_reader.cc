#include "msgs/internal/stream_reader.h"

#include <algorithm>

#include "common/error.h"
#include "msgs/internal/pacing.h"

namespace camwarp {
namespace {

using Kind = Message::Kind;

// Bounds the work of one call, so that a flood on one stream cannot starve the caller's others.
constexpr int kMostReadAtOnce = 512;
constexpr int kMostDroppedAtOnce = 64;
// A notice that took longer than this has sat in a queue, and a newer one may be right behind it.
constexpr int64_t kQueuedNs = 20 * kNsPerMs;
constexpr int64_t kRingRetryNs = 250 * kNsPerMs;
constexpr int64_t kNsPerNsOfDrift = 1000;
// No uptime is longer, and sums of such times cannot overflow.
constexpr int64_t kLatestTimeNs = int64_t{1} << 61;

uint64_t reader_id_for(const StreamReader::Options& options) {
  if (options.receive_inline) return 0;
  if (options.is_daemon || options.delivery == Delivery::kEvery) return kPacerIds.pick();
  return options.kind == Kind::kTensor ? kWatcherIds.pick() : 0;
}

// Joins the roster before connecting: a publisher that starts meanwhile then waits for the connection.
Roster join(const Endpoint& endpoint, uint64_t reader_id) {
  Roster roster(endpoint);
  if (reader_id != 0) roster.announce(reader_id);
  return roster;
}

std::vector<std::string> topics(uint64_t reader_id, bool is_daemon) {
  // ZeroMQ sends subscriptions in sorted order, so by the time that we count as present, we get the messages.
  if (reader_id == 0) return {""};
  return {"", pacing_topic(reader_id, is_daemon)};
}

Socket::Options with_limits(Socket::Options socket, const StreamReader::Options& options) {
  // Only tensor notices are sure to be small.
  socket.receive_queue = options.kind == Kind::kTensor && !options.receive_inline ? 256 : 32;
  socket.max_message_bytes = kMaxMessageBytes;
  return socket;
}

}  // namespace

StreamReader::StreamReader(const Endpoint& endpoint, const Options& options)
    : options_(options),
      ring_path_(options.receive_inline ? "" : endpoint.ring_path()),
      reader_id_(reader_id_for(options)),
      roster_(join(endpoint, reader_id_)),
      subscription_("ipc://" + (options.receive_inline ? endpoint.inline_path() : endpoint.socket_path()),
                    with_limits({}, options), topics(reader_id_, options.is_daemon)) {}

StreamReader::StreamReader(const std::string& address, const std::string& topic, Socket::Options socket,
                           const Options& options)
    : options_(options), subscription_(address, with_limits(std::move(socket), options), {&topic, 1}) {}

const Message* StreamReader::next(const Deadline& deadline, FrameBuffer& slot) {
  retired_ring_.reset();
  while (true) {
    const Step result = step(slot);
    settle();
    if (result == Step::kDelivered) return &candidate_.message;
    if (result == Step::kEnded || !deadline.wait(fd())) return nullptr;
  }
}

StreamReader::Step StreamReader::step(FrameBuffer& slot) {
  for (int i = 0; i < kMostDroppedAtOnce; ++i) {
    fill_candidate();
    if (!has_candidate_) break;
    if (awaits_ring()) return Step::kIdle;
    if (take_candidate(slot)) return Step::kDelivered;
  }
  if (!coming_end_) return Step::kIdle;
  reach_end();
  return Step::kEnded;
}

bool StreamReader::must_keep(const Message& message) const {
  return options_.delivery == Delivery::kEvery || (options_.is_daemon && message.lossless);
}

void StreamReader::fill_candidate() {
  for (int i = 0; i < kMostReadAtOnce; ++i) {
    if (has_candidate_ ? must_keep(candidate_.message) : coming_end_.has_value()) return;
    const std::optional<Bytes> bytes = subscription_.receive();
    if (!bytes) return;
    if (!read_one(*bytes)) continue;
    counts_.skipped += has_candidate_ ? 1 : 0;
    std::swap(candidate_, incoming_);
    has_candidate_ = true;
    coming_end_.reset();
  }
}

// Leaves a frame or tensor in incoming_, or deals with the message itself and returns false.
bool StreamReader::read_one(Bytes bytes) {
  Message& message = incoming_.message;
  incoming_.words.reset();
  incoming_.words = unshared_words();
  try {
    parse(bytes, *incoming_.words, message);
    if (message.kind == Kind::kUnknown) return false;
    if (message.kind != options_.kind && message.kind != Kind::kEndOfStream && message.kind != Kind::kPromise) {
      refuse("a message is of the wrong kind");
    }
    if (message.kind == options_.kind && message.stream_id == delivered_.stream_id &&
        message.sequence <= delivered_.sequence) {
      refuse("sequence number {} came after {}", message.sequence, delivered_.sequence);
    }
    if (!roster_ && (message.publish_ns < 0 || message.publish_ns > kLatestTimeNs)) {
      refuse("a message has the publish time {}", message.publish_ns);
    }
  } catch (const InputError& error) {
    ++counts_.malformed;
    counts_.last_error = error.what();
    return false;
  }

  promise_.reset();
  if (message.kind == Kind::kPromise) {
    promise_ = {message.nothing_before_ns, message.publish_ns};
    ended_ = false;
    return false;
  }
  const bool is_end = message.kind == Kind::kEndOfStream;
  if (message.stream_id == seen_.stream_id && message.sequence > seen_.sequence) {
    counts_.lost += message.sequence - seen_.sequence - (is_end ? 0 : 1);
  }
  if (!roster_ && !is_end) follow_remote_clock(message, message.stream_id != seen_.stream_id);
  seen_ = {message.stream_id, message.sequence};
  if (is_end) coming_end_ = seen_;
  if (const int64_t now_ns = boottime_ns(); roster_ && (message.publish_ns <= 0 || message.publish_ns > now_ns)) {
    message.publish_ns = now_ns;  // Unset, or from some other clock.
  }
  return !is_end;
}

// The estimate may creep up faster than two clocks drift apart, but far slower than a backlog ages.
void StreamReader::follow_remote_clock(const Message& message, bool is_new_stream) {
  const int64_t now_ns = boottime_ns();
  const int64_t offset_ns = now_ns - message.publish_ns;
  const int64_t drift_ns = (now_ns - std::exchange(clock_followed_ns_, now_ns)) / kNsPerNsOfDrift;
  clock_offset_ns_ = is_new_stream ? offset_ns : std::min(offset_ns, clock_offset_ns_ + drift_ns);
}

std::shared_ptr<Words> StreamReader::unshared_words() {
  const auto found = std::ranges::find_if(word_pool_, [](const auto& words) { return words.use_count() == 1; });
  std::atomic_thread_fence(std::memory_order_acquire);  // Its last user may have been another thread.
  if (found != word_pool_.end()) return *found;
  return word_pool_.size() < 2 * kMaxSlots ? word_pool_.emplace_back(std::make_shared<Words>())
                                           : std::make_shared<Words>();
}

// Asks for the candidate's ring if we lack it. True while the answer is out.
bool StreamReader::awaits_ring() {
  const uint64_t wanted = candidate_.message.stream_id;
  const auto end_request = [&] {
    if (ring_request_) subscription_.readiness().unwatch(ring_request_.get());
    ring_request_ = {};
  };
  if (ring_request_ && requested_stream_id_ != wanted) end_request();
  if (!candidate_.message.data.empty() || (ring_ && ring_->description().id == wanted) ||
      (wanted == refused_stream_id_ && boottime_ns() < refused_until_ns_)) {
    end_request();
    return false;
  }
  try {
    if (ring_path_.empty()) refuse("a message came without its data");
    if (!ring_request_) {
      ring_request_ = connect_packets(ring_path_);
      if (!ring_request_) throw_errno("cannot get the publisher's ring");
      requested_stream_id_ = wanted;
      subscription_.readiness().watch(ring_request_.get());
    }
    std::shared_ptr<const Ring> ring = receive_ring(ring_request_.get());
    if (!ring) return true;
    ring_ = std::move(ring);
    if (ring_->description().id != wanted) refuse("a notice names another ring than its publisher has");
  } catch (const std::runtime_error& error) {
    counts_.last_error = error.what();
    refused_stream_id_ = wanted;
    refused_until_ns_ = boottime_ns() + kRingRetryNs;
  }
  end_request();
  return false;
}

bool StreamReader::drop_candidate(uint64_t& count) {
  ++count;
  if (candidate_.message.lossless) acknowledge(candidate_.message.stream_id, candidate_.message.sequence);
  return false;
}

bool StreamReader::is_stale(int64_t publish_ns, bool lossless) const {
  return !lossless && options_.max_age > Timeout() &&
         Timeout((boottime_ns() - publish_ns - clock_offset_ns_) / kNsPerMs) >= options_.max_age;
}

bool StreamReader::take_candidate(FrameBuffer& slot) {
  has_candidate_ = false;
  const Message& message = candidate_.message;
  if (is_stale(message.publish_ns, message.lossless)) return drop_candidate(counts_.stale);

  const bool is_inline = !message.data.empty();
  if (!is_inline) {
    if (!ring_ || ring_->description().id != message.stream_id) return drop_candidate(counts_.bad_ring);
    const RingDescription& ring = ring_->description();
    if (message.slot >= ring.slot_count || message.payload_bytes() > ring.slot_bytes) {
      counts_.last_error = fmt::format("a notice describes {} bytes in slot {}, but the ring has {} slots of {}",
                                       message.payload_bytes(), message.slot, ring.slot_count, ring.slot_bytes);
      return drop_candidate(counts_.malformed);
    }
    // After a pause, queues and kernel buffers give up their backlog a part at a time. The ring knows what is newest.
    if (!must_keep(message) && boottime_ns() - message.publish_ns > kQueuedNs &&
        ring_->newest_sequence() > message.sequence) {
      return drop_candidate(counts_.skipped);
    }
  }
  FrameBuffer found = is_inline ? FrameBuffer{.bytes = message.data, .owner = candidate_.words}
                                : Ring::view(ring_, message.slot, message.sequence);
  if (!found.intact()) return drop_candidate(counts_.overwritten);
  slot = std::move(found);

  restarted_ = delivered_.stream_id != 0 && delivered_.stream_id != message.stream_id;
  if (restarted_) retired_ring_ = std::move(delivered_ring_);
  if (is_inline && restarted_) ring_.reset();
  if (!is_inline) delivered_ring_ = ring_;
  delivered_ = {message.stream_id, message.sequence};
  counts_.restarts += restarted_ ? 1 : 0;
  ++counts_.delivered;
  ended_ = false;
  return true;
}

bool StreamReader::has_new_publisher() const {
  const uint64_t stream_id = roster_ ? roster_->stream_id() : 0;
  return stream_id != 0 && stream_id != seen_.stream_id;
}

void StreamReader::count_overwritten() {
  --counts_.delivered;
  ++counts_.overwritten;
}

void StreamReader::reach_end() {
  ended_ = true;
  send({.reader_id = reader_id_, .stream_id = coming_end_->stream_id, .saw_end = true});
  // Messages that were lost will never be acknowledged by the caller, who can only hold what it was given.
  if (delivered_.stream_id != coming_end_->stream_id || delivered_.sequence < coming_end_->sequence) {
    send({.reader_id = reader_id_, .stream_id = coming_end_->stream_id, .sequence = coming_end_->sequence});
  }
  coming_end_.reset();
}

void StreamReader::acknowledge(uint64_t stream_id, uint64_t sequence) {
  send({.reader_id = reader_id_, .stream_id = stream_id, .sequence = sequence});
  settle();
}

void StreamReader::send(const Acknowledgement& acknowledgement) {
  if (reader_id_ == 0 || (kWatcherIds.contains(reader_id_) && !acknowledgement.saw_end)) return;
  const Bytes body = serialize(acknowledgement, scratch_);
  outgoing_.resize(body.size() + 1, kAcknowledge);
  std::ranges::copy(body, outgoing_.begin() + 1);
  subscription_.send(outgoing_);
}

void StreamReader::settle() {
  const bool has_input = subscription_.settle();
  if (subscription_.take_stayed_cut() && roster_ && roster_->has_publisher() && !ended_) {
    ++counts_.malformed;
    counts_.last_error = "the publisher is running but was cut off: it sent too long a message, or is not ZeroMQ";
  }
  if (const Subscription::Handshake handshake = subscription_.take_handshake(); !roster_) {
    using enum Subscription::Handshake;
    if (handshake == kKeyRefused) counts_.last_error = "the server does not allow this client's key";
    if (handshake == kFailed) {
      counts_.last_error = "the handshake failed: give the server's own public key, or no keys if it has none";
    }
    if (handshake == kSucceeded) counts_.last_error.clear();
  }
  const bool held_up = has_candidate_ && ring_request_;
  subscription_.readiness().set_raised(held_up ? has_input && !must_keep(candidate_.message)
                                               : has_input || has_candidate_ || coming_end_);
}

}  // namespace camwarp
