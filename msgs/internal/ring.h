#pragma once

// Stamped slots of shared memory, and how their descriptors get from the publisher to a subscriber.

#include <pthread.h>

#include <vector>

#include "common/mapping.h"
#include "msgs/internal/endpoint.h"
#include "msgs/internal/wire.h"
#include "msgs/stream.h"

namespace camwarp {

class Ring {
 public:
  // A new one, to write. Its slots are `own_slots` if there are any, otherwise sealed memfds.
  Ring(uint64_t id, int slot_count, size_t least_slot_bytes, std::span<const int> own_slots = {});
  // A peer's, to read: the control block's descriptor, then the slots'. Throws InputError unless it is all that it
  // claims to be and can never shrink under us.
  Ring(const RingDescription& description, std::vector<UniqueFd> fds);

  const RingDescription& description() const { return description_; }
  const std::vector<UniqueFd>& fds() const { return fds_; }
  std::span<uint8_t> bytes(size_t slot) const { return slots_[slot].memory.bytes(); }
  int dma_buf_fd(size_t slot) const { return slots_[slot].dma_buf_fd; }

  // For the writer, before and after it fills a slot.
  void withdraw(size_t slot);
  void stamp(size_t slot, uint64_t sequence);

  // For readers.
  static FrameBuffer view(const std::shared_ptr<const Ring>& ring, size_t slot, uint64_t sequence);
  uint64_t newest_sequence() const;

 private:
  struct Slot {
    Mapping memory;
    uint64_t buffer_id = 0;
    int dma_buf_fd = -1;
  };

  std::atomic<uint64_t>* stamps() const { return reinterpret_cast<std::atomic<uint64_t>*>(control_.data()); }

  RingDescription description_;
  std::vector<UniqueFd> fds_;  // A reader keeps only those of dma-bufs.
  Mapping control_;
  std::vector<Slot> slots_;
};

// Brackets the CPU's writes to a dma-buf. Does nothing for -1.
void begin_dma_buf_write(int fd);
void end_dma_buf_write(int fd);

// Hands the ring to whoever connects. It has a thread of its own, so that a publisher need not run a loop for it.
class RingServer {
 public:
  RingServer(const Ring& ring, std::string path);
  RingServer(const RingServer&) = delete;
  RingServer& operator=(const RingServer&) = delete;
  ~RingServer();

 private:
  void run() const;

  const Ring& ring_;
  Words scratch_;
  std::span<const uint8_t> description_;
  SocketFile file_;
  UniqueFd listener_;
  UniqueFd stop_;
  pid_t maker_ = ::getpid();
  pthread_t thread_{};
};

// The answer on a connection to a RingServer; null if it has not come yet. Throws for a bad one.
std::shared_ptr<const Ring> receive_ring(int connection);

}  // namespace camwarp
