#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/frame_buffer.h"
#include "common/frame_layout.h"

namespace [[gnu::visibility("default")]] camwarp {

struct FrameInfo {
  uint64_t frame_id = 0;    // The producer's own; it may repeat or jump.
  int64_t capture_ns = 0;   // A live publisher that leaves it 0 gets the time of publication.
  int64_t end_ns = 0;       // When its last row was exposed, on the clock of capture_ns; 0 if the source does not say.
  bool incomplete = false;  // The producer knows that the picture is damaged.

  // Set by the bus:
  uint64_t stream_id = 0;  // A new one means that the publisher restarted.
  uint64_t sequence = 0;   // From 1, without gaps, within one stream_id.
  int64_t publish_ns = 0;
  bool lossless = false;
  bool replayed = false;  // From a recording, so neither its capture time nor a still picture says anything of its age.

  // Set by a live pipeline: the camera has shown this very picture, bit for bit, for a while.
  bool frozen = false;

  bool operator==(const FrameInfo&) const = default;
};

// A lossless source's word that no frame of its own with an earlier capture time follows.
struct FramePromise {
  int64_t nothing_before_ns = 0;
  // It says nothing to a partner that restarted after this time, whose capture times may have begun again.
  int64_t publish_ns = INT64_MAX;
};

// One frame, from any source to the kernels. Use the pixels, then ask intact(), and throw the result away if it says
// no. Any number may be held: that only keeps them mapped. Copies share the pixels, and do not allocate.
struct Frame {
  FrameInfo info;
  FrameLayout layout;
  FrameBuffer buffer;

  // A frame that nobody overwrites. `bytes` must stay valid for as long as `owner` is held, or, without one, for as
  // long as the frame is in use, which in a pipeline is until Pipeline::flush().
  static Frame of(std::span<const uint8_t> bytes, const FrameLayout& layout, uint64_t frame_id = 0,
                  int64_t capture_ns = 0, std::shared_ptr<const void> owner = nullptr) {
    return {{.frame_id = frame_id, .capture_ns = capture_ns}, layout, {.bytes = bytes, .owner = std::move(owner)}};
  }

  static Frame owning(std::vector<uint8_t> bytes, const FrameLayout& layout, const FrameInfo& info = {}) {
    const auto owner = std::make_shared<const std::vector<uint8_t>>(std::move(bytes));
    return {info, layout, {.bytes = *owner, .owner = owner}};
  }

  [[nodiscard]] bool intact() const { return buffer.intact(); }
};

}  // namespace camwarp
