#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "msgs/frames.h"
#include "selfdrive/bridges/ros/node.h"
#include "selfdrive/bridges/ros/outgoing.h"
#include "selfdrive/recordings/ros/pictures.h"

namespace camwarp::ros {

// One topic of pictures, as one source's frames on the bus.
class CameraInput {
 public:
  CameraInput(const Node& node, const Bus& bus, const Rig& rig, int source);

  // On a thread of its own: waits for a picture, and publishes the newest.
  void relay(Timeout timeout);

  // These two on the node's thread. The rig in use tells the source's size, format and lens from now on, if it has it.
  void follow(const Rig& rig);
  Diagnostic diagnose();

  const std::string& name() const { return name_; }
  // The `frame_id` of its pictures; empty before the first. Any thread may ask.
  std::string frame() const;

 private:
  // A reader that changes to suit the topic's publisher.
  struct Subscription {
    void fit(const Node& node, Type usual);

    std::string topic;
    Offer offer;
    std::optional<Reader> reader;
  };

  void publish(const Picture& picture);
  void take_infos();

  const Node& node_;
  std::string name_;

  // The relay's.
  Subscription pictures_;
  FrameLayout layout_;
  FramePublisher publisher_;
  std::optional<PictureReader> reader_;
  uint64_t messages_ = 0;

  // The node's.
  Subscription infos_;
  std::optional<CameraModel> camera_;  // Unless the source has tiles, which no one CameraInfo describes.
  std::optional<CameraInfo> info_;
  uint64_t bad_infos_ = 0;
  uint64_t dropped_before_ = 0;

  mutable std::mutex mutex_;  // For all below.
  std::optional<VideoOptions> new_options_;
  std::string frame_;
  std::string last_error_;
  bool last_was_dropped_ = false;
  int64_t last_message_ns_;
  uint64_t published_ = 0;
  uint64_t skipped_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace camwarp::ros
