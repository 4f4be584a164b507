#pragma once

#include <optional>
#include <utility>

#include "msgs/internal/ring.h"
#include "msgs/internal/socket.h"

namespace camwarp {

// The reading end of a stream of frames or tensors.
class StreamReader {
 public:
  struct Options {
    Message::Kind kind = Message::Kind::kFrame;
    Delivery delivery = Delivery::kNewest;
    bool is_daemon = false;
    bool receive_inline = false;
    Timeout max_age{};
  };

  StreamReader(const Endpoint& endpoint, const Options& options);
  // Inline messages of one topic, from another host.
  StreamReader(const std::string& address, const std::string& topic, Socket::Options socket, const Options& options);

  // The next message, valid until the next call, with its bytes in `slot`. Null at the deadline, or on coming to the
  // end of the stream.
  const Message* next(const Deadline& deadline, FrameBuffer& slot);
  // Whether that message's publisher is another than the one before's.
  bool restarted() const { return restarted_; }
  std::optional<FramePromise> take_promise() { return has_candidate_ ? std::nullopt : std::exchange(promise_, {}); }
  void acknowledge(uint64_t stream_id, uint64_t sequence);
  // The message that next() returned turned out to be torn.
  void count_overwritten();
  bool is_stale(int64_t publish_ns, bool lossless) const;

  int fd() const { return subscription_.readiness().fd(); }
  bool ended() const { return ended_; }
  bool has_publisher() const { return !roster_ || roster_->has_publisher(); }
  bool has_new_publisher() const;
  const StreamCounts& counts() const { return counts_; }

 private:
  struct Received {
    Message message;
    std::shared_ptr<Words> words;  // What its inline data lies in.
  };
  struct Position {
    uint64_t stream_id = 0;
    uint64_t sequence = 0;
  };
  enum class Step { kDelivered, kEnded, kIdle };

  Step step(FrameBuffer& slot);
  void fill_candidate();
  bool read_one(Bytes bytes);
  bool must_keep(const Message& message) const;
  bool awaits_ring();
  bool take_candidate(FrameBuffer& slot);
  bool drop_candidate(uint64_t& count);
  void reach_end();
  void follow_remote_clock(const Message& message, bool is_new_stream);
  void send(const Acknowledgement& acknowledgement);
  void settle();
  std::shared_ptr<Words> unshared_words();

  Options options_;
  std::string ring_path_;   // Empty where no ring is used.
  uint64_t reader_id_ = 0;  // Non-zero if publishers know of us.
  std::optional<Roster> roster_;
  Subscription subscription_;

  Received incoming_;
  Received candidate_;
  bool has_candidate_ = false;
  std::optional<Position> coming_end_;
  std::optional<FramePromise> promise_;
  std::vector<std::shared_ptr<Words>> word_pool_;

  std::shared_ptr<const Ring> ring_;
  std::shared_ptr<const Ring> delivered_ring_;
  std::shared_ptr<const Ring> retired_ring_;
  UniqueFd ring_request_;
  uint64_t requested_stream_id_ = 0;
  uint64_t refused_stream_id_ = 0;
  int64_t refused_until_ns_ = 0;

  // Our clock less the publisher's, as the quickest message so far has shown it. 0 on one host.
  int64_t clock_offset_ns_ = 0;
  int64_t clock_followed_ns_ = 0;

  Position seen_;
  Position delivered_;
  bool restarted_ = false;
  bool ended_ = false;
  StreamCounts counts_;
  Words scratch_;
  std::vector<uint8_t> outgoing_;
};

}  // namespace camwarp
