#pragma once

#include <optional>
#include <string>
#include <vector>

#include "msgs/frames.h"
#include "selfdrive/recordings/v4l2/camera.h"
#include "selfdrive/recordings/video/image.h"

namespace camwarp {

// One spell of a camera's streaming, from opening it to closing it, as one stream on the bus.
class CameraStream {
 public:
  CameraStream(const Bus& bus, const Rig& rig, int source);
  CameraStream(const CameraStream&) = delete;

  // What was negotiated, and how frames reach the ring.
  std::string describe() const;
  // Waits a moment for a frame, and says whether it published one.
  bool publish_next();
  bool is_stalled() const { return camera_.is_stalled(); }

 private:
  void publish_in_place(const V4l2Shot& shot);
  void publish_copy(const V4l2Shot& shot);
  void publish_decoded(const V4l2Shot& shot);
  void check_rate(const FrameInfo& frame);

  const RigSource& source_;
  V4l2Camera camera_;
  std::vector<UniqueFd> exported_;
  std::vector<int> slot_fds_;  // Of those, if they are the ring's slots.
  std::vector<int> held_;      // Buffers that readers may be using, oldest first.
  std::optional<ImageDecoder> decoder_;
  FrameLayout layout_;
  FramePublisher publisher_;

  std::optional<FrameInfo> window_start_;
  bool rate_is_off_ = false;
};

}  // namespace camwarp
