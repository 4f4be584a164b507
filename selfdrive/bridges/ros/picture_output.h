#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "msgs/tensors.h"
#include "selfdrive/bridges/ros/camera_input.h"

namespace camwarp::ros {

// An output's name as a word of a topic.
std::string topic_word(std::string_view output);

// One output's tensors, as Image and CameraInfo.
class PictureOutput {
 public:
  // `inputs` tell the ROS frames of the cameras. Without one, an output's frame hangs from `vehicle_frame`.
  PictureOutput(const Node& node, const Bus& bus, const std::string& output, const std::deque<CameraInput>& inputs,
                std::string vehicle_frame);

  // On a thread of its own: waits for a tensor, and sends it if anyone reads.
  void relay(Timeout timeout);
  // On the node's thread. Only this run's tensors are sent from now on.
  void follow(uint64_t run_id, std::shared_ptr<const Rig> rig);

 private:
  void send_picture(const Header& header, const RigOutput& output);
  std::string frame_of_camera(const Rig& rig, const RigOutput& output) const;

  std::string name_;
  std::string own_frame_;
  const std::deque<CameraInput>& inputs_;
  std::string vehicle_frame_;
  TensorSubscriber subscriber_;
  SharedTensor tensor_;
  Writer images_;
  Writer infos_;
  Writer transforms_;
  std::vector<uint8_t> last_transform_;

  std::mutex mutex_;  // For the two below.
  uint64_t run_id_ = 0;
  std::shared_ptr<const Rig> rig_;
};

}  // namespace camwarp::ros
