#pragma once

#include <array>
#include <ctime>
#include <optional>
#include <span>
#include <vector>

#include "common/frame.h"
#include "common/mapping.h"
#include "selfdrive/recordings/v4l2/mode.h"

namespace camwarp {

// A frame in one of the driver's buffers, which is the caller's until V4l2Camera::give_back().
struct V4l2Shot {
  int buffer = 0;
  // The driver's sequence number, its timestamp, and whether the frame is flagged or short.
  FrameInfo info;
  // What was filled of each of the frame's V4l2Mode::buffers_per_frame, headers left out.
  std::array<std::span<const uint8_t>, 3> parts;
  size_t header_bytes = 0;  // Before the first part, in its buffer.
};

// A streaming camera. Everything throws V4l2Unavailable once it is unplugged or its driver fails.
class V4l2Camera {
 public:
  // Capture times will be on `clock`.
  V4l2Camera(const std::string& path, const V4l2Wish& wish, int buffer_count, clockid_t clock);

  const std::string& path() const { return device_.path(); }
  const V4l2Mode& mode() const { return mode_; }
  // The driver may have granted fewer or more than were asked for.
  int buffer_count() const { return static_cast<int>(buffers_.size()); }
  // A read-only dma-buf for each. None unless a frame is one uncompressed buffer and the driver exports them.
  std::vector<UniqueFd> export_buffers() const;

  // The newest frame, waiting a short while for one. Older ones go back to the driver, and so does the newest if the
  // caller was away for so long that it may be stale.
  std::optional<V4l2Shot> next();
  void give_back(int buffer) const;

  // Copies an uncompressed shot into a frame of the mode's layout.
  void copy(const V4l2Shot& shot, std::span<uint8_t> frame) const;
  // Whether the driver has sent nothing for far longer than its rate explains.
  bool is_stalled() const;

 private:
  struct BufferQuery;
  std::optional<V4l2Shot> dequeue();
  // From a plane's first sample to its last. Empty if the driver filled too little of it.
  std::span<const uint8_t> plane(const V4l2Shot& shot, int plane) const;

  V4l2Device device_;
  V4l2Mode mode_;
  clockid_t clock_;
  std::vector<std::array<Mapping, 3>> buffers_;
  std::optional<uint64_t> last_id_;
  int64_t seen_empty_ns_;  // Every waiting frame came after this.
  int64_t last_frame_ns_;
};

}  // namespace camwarp
