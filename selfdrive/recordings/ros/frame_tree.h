#pragma once

#include <map>
#include <optional>
#include <string>

#include "selfdrive/recordings/ros/messages.h"

namespace camwarp::ros {

// Takes a point of one frame to another: rotation, then translation.
struct Placement {
  Mat3 rotation = kIdentity;
  Vec3 translation_m = {0, 0, 0};
};

// The frames of /tf_static.
class FrameTree {
 public:
  // A later transform of the same child replaces the earlier, as in tf2. Throws InputError for one that cannot be.
  void add(const Transform& transform);

  bool knows(const std::string& frame) const;
  // The top of the tree that holds `frame`; itself if it has no parent.
  std::string root_of(const std::string& frame) const { return climb(frame).first; }
  // Nothing if no chain of transforms joins them.
  std::optional<Placement> find(const std::string& to, const std::string& from) const;

 private:
  struct Link {
    std::string parent;
    Placement parent_from_child;
  };
  // The root, and root_from_frame.
  std::pair<std::string, Placement> climb(std::string frame) const;

  std::map<std::string, Link> by_child_;
};

}  // namespace camwarp::ros
