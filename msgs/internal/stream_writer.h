#pragma once

#include <memory>
#include <optional>

#include "msgs/internal/pacing.h"
#include "msgs/internal/ring.h"

namespace camwarp {

// The publishing end of a stream of frames or tensors.
class StreamWriter {
 public:
  struct Options {
    std::string name;  // For messages: `camera "road"`.
    bool send_inline = false;
    bool needs_daemon = false;
    std::optional<Timeout> patience;  // After which a reader that holds up the stream is left behind.
  };

  struct Slots {
    size_t payload_bytes = 0;
    int count = 0;
    std::span<const int> own_fds;
  };

  StreamWriter(const Endpoint& endpoint, const Options& options, const Slots& slots);

  // A new stream id and ring behind the same sockets. Changes nothing if the slots are refused.
  void restart(const Slots& slots);

  std::span<uint8_t> begin();
  // Publishes the slot from begin(), filling in the message's stream fields but for `lossless`.
  void publish(Message& message);
  std::span<const uint8_t> earlier(int age) const;
  void withdraw_slot(int slot);
  void publish_slot(int slot, Message& message);

  void promise_nothing_before(int64_t capture_ns);

  bool has_readers();
  bool wait_for_watchers(Timeout timeout);
  bool wait_for_readers(Timeout timeout) { return wait_until(0, false, timeout); }
  bool wait_for_room(Timeout timeout);
  bool wait_until_read(Timeout timeout) { return wait_until(sequence_, false, timeout); }
  bool finish(Timeout timeout);
  int fd() const { return notices_.fd(); }

 private:
  uint64_t oldest_in_ring() const;
  Bytes serialize_mark(Message::Kind kind);
  void hear_readers();
  void send_inline_copy(int slot, Message& message, Socket& socket);
  bool wait_until(uint64_t sequence, bool end, Timeout timeout);
  void check_slot(int slot) const;

  Options options_;
  Roster roster_;  // First, so that the claim outlasts the sockets.
  std::string ring_path_;
  uint64_t stream_id_ = 0;
  size_t payload_bytes_ = 0;
  int slot_count_ = 0;
  std::unique_ptr<Ring> ring_;
  std::optional<RingServer> ring_server_;
  SocketFile notices_file_;
  SocketFile copies_file_;
  Socket notices_;
  Socket copies_;
  Pacers pacers_{stream_id_, kPacerIds};
  Pacers watchers_{stream_id_, kWatcherIds};
  Message mark_;  // An end of the stream, or a promise.
  Words notice_scratch_;
  Words copy_scratch_;

  uint64_t sequence_ = 0;
  bool begun_ = false;
  bool ended_ = false;
  bool notices_wanted_ = false;
  bool copies_wanted_ = false;
  int64_t held_up_since_ns_ = 0;
};

}  // namespace camwarp
