#pragma once

// What streams of frames and streams of tensors have in common.

#include <cstdint>
#include <string>

#include "common/frame_buffer.h"
#include "msgs/bus.h"

namespace [[gnu::visibility("default")]] camwarp {

inline constexpr int kMaxSlots = 64;

enum class Delivery {
  // The newest message, the rest skipped. Never holds up a publisher.
  kNewest,
  // Each message in order, as far as the ring still holds it. A lossless publisher waits for this reader.
  kEvery,
};

// What a subscriber has seen. Each message that it did not hand out is in one of the drop counts.
struct StreamCounts {
  uint64_t delivered = 0;
  uint64_t restarts = 0;

  uint64_t skipped = 0;      // A newer one was there.
  uint64_t lost = 0;         // Its notice never came, as a gap in the sequence shows.
  uint64_t overwritten = 0;  // The publisher had already reused its slot.
  uint64_t stale = 0;        // Past the age limit.
  uint64_t malformed = 0;
  uint64_t bad_ring = 0;  // Its ring could not be had, or was unsafe to map.

  std::string last_error;  // The cause of the latest `malformed` or `bad_ring`.

  uint64_t dropped() const { return skipped + lost + overwritten + stale + malformed + bad_ring; }
};

// Keeps the CPU's caches right while it reads a dma-buf. Does nothing for -1.
class DmaBufRead {
 public:
  explicit DmaBufRead(int dma_buf_fd);
  DmaBufRead(const DmaBufRead&) = delete;
  DmaBufRead& operator=(const DmaBufRead&) = delete;
  ~DmaBufRead();

 private:
  int fd_;
};

}  // namespace camwarp
