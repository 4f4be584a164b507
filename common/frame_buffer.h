#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

namespace [[gnu::visibility("default")]] camwarp {

// The bytes of a frame or a tensor, which their producer may overwrite at any time. Empty where a camera has no frame.
// Copying does not allocate.
struct FrameBuffer {
  std::span<const uint8_t> bytes;
  // Non-zero for long-lived memory such as a ring slot, which a GPU then imports once. One id must never stand for
  // two mappings: take it from new_buffer_id(), and call Backend::forget_buffers() before unmapping.
  uint64_t id = 0;
  // The dma-buf behind `bytes`, if there is one. GPUs import that, never its mapping.
  int dma_buf_fd = -1;
  // Holds `sequence` for as long as the bytes are the published ones. Null for bytes that nobody overwrites.
  const std::atomic<uint64_t>* stamp = nullptr;
  uint64_t sequence = 0;
  // Keeps `bytes` mapped, also after their producer has gone. Without one, they are borrowed.
  std::shared_ptr<const void> owner;
  // For shared memory without stamps: another way to tell that it has not been overwritten.
  bool (*is_unspoilt)(const FrameBuffer&) = nullptr;

  // True if all that was read from `bytes` before this call is what was published.
  [[nodiscard]] bool intact() const {
    std::atomic_thread_fence(std::memory_order_acquire);
    return (stamp == nullptr || stamp->load(std::memory_order_acquire) == sequence) &&
           (is_unspoilt == nullptr || is_unspoilt(*this));
  }
};

inline uint64_t new_buffer_id() {
  static std::atomic<uint64_t> last;
  return ++last;
}

}  // namespace camwarp
