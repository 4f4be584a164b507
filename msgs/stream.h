#pragma once

// What streams of frames and streams of tensors have in common.

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "msgs/bus.h"

namespace camwarp {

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

// Bytes that their publisher may overwrite at any time. They stay mapped for as long as a copy of this lives, also
// after the publisher has gone. Copying does not allocate.
struct SlotRef {
  std::span<const uint8_t> bytes;
  uint64_t buffer_id = 0;  // As in FrameBuffer.
  int dma_buf_fd = -1;
  const std::atomic<uint64_t>* stamp = nullptr;  // Null for bytes that came inline, which nobody overwrites.
  uint64_t sequence = 0;
  std::shared_ptr<const void> owner;

  // True if all that was read from `bytes` before this call is what was published.
  [[nodiscard]] bool intact() const {
    std::atomic_thread_fence(std::memory_order_acquire);
    return stamp == nullptr || stamp->load(std::memory_order_acquire) == sequence;
  }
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
