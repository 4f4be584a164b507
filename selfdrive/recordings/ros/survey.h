#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/frame_layout.h"
#include "selfdrive/recordings/ros/frame_tree.h"
#include "selfdrive/recordings/ros/messages.h"

namespace camwarp::ros {

struct StartingRig {
  std::string yaml;
  std::vector<std::string> warnings;  // Of what was left out or guessed. They are comments in the text too.
};

// Learns of a system's cameras from its messages, live or in a bag, and writes a rig to start from.
class Survey {
 public:
  // Says that a topic has a publisher, so that the rig can tell of one that stayed silent.
  void expect(const std::string& topic, Type type);
  // Keeps each topic's first good message, and every static transform. Bad ones become warnings.
  void hear(const std::string& topic, const Serialized& message);
  // Whether more of that topic would be of use.
  bool wants(const std::string& topic) const { return !cameras_.contains(topic) && !infos_.contains(topic); }

  // Poses are in `vehicle_frame`; if that is empty, in base_footprint, else base_link, else the top of the first
  // camera's tree. Throws InputError if no camera was heard, or no transform names that frame.
  StartingRig rig(const std::string& vehicle_frame) const;

 private:
  struct Camera {
    FrameLayout layout;
    std::string frame_id;
  };
  class Writer;

  std::map<std::string, Camera> cameras_;  // These three by topic.
  std::map<std::string, CameraInfo> infos_;
  std::map<std::string, std::string> troubles_;
  FrameTree frames_;
};

}  // namespace camwarp::ros
