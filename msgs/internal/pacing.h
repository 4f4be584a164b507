#pragma once

// How a lossless publisher knows whom to wait for.

#include <string>
#include <vector>

#include "msgs/internal/socket.h"
#include "msgs/internal/wire.h"

namespace camwarp {

// A reader that publishers are to know of subscribes to this as well. No message matches it; the subscription tells the
// publisher that the reader is there, and ZeroMQ withdraws it when the reader dies.
std::string pacing_topic(uint64_t reader_id, bool is_daemon);

// The readers of one stream whose ids lie in one range.
class Pacers {
 public:
  Pacers(uint64_t stream_id, IdRange ids) : stream_id_(stream_id), ids_(ids) {}

  void restart(uint64_t stream_id);

  // Takes a message from the publisher's socket. `sequence` is the last one published.
  void hear(Bytes message, uint64_t sequence);
  // Adds those that have started but are still connecting, and forgets those of them that have gone.
  void find_newcomers(const Roster& roster);
  // Nobody is waited for up to here, as after a live message.
  void release(uint64_t sequence);
  void expect_end();

  bool empty() const { return readers_.empty(); }
  bool has_daemon() const;
  // Whether all are subscribed, have finished with `sequence`, and, if `end`, have seen the end.
  bool all_reached(uint64_t sequence, bool end) const;
  // Stops waiting for those that have not, until they are heard from again.
  void leave_behind(uint64_t sequence, bool end);

 private:
  struct Reader {
    uint64_t id = 0;
    bool is_daemon = false;
    bool subscribed = false;
    bool left_behind = false;
    bool saw_end = true;  // One that joins after the end was sent will never see it.
    uint64_t finished = 0;

    bool reached(uint64_t sequence, bool end) const {
      return left_behind || (subscribed && finished >= sequence && (saw_end || !end));
    }
  };

  Reader* find_or_add(uint64_t id);
  void hear_acknowledgement(Bytes body, uint64_t sequence);

  uint64_t stream_id_;
  IdRange ids_;
  std::vector<Reader> readers_;  // By id.
  Words scratch_;
};

}  // namespace camwarp
