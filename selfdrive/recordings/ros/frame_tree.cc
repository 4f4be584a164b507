#include "selfdrive/recordings/ros/frame_tree.h"

#include <algorithm>

#include "transforms/geometry/pose.h"

namespace camwarp::ros {
namespace {

constexpr size_t kMaxFrames = 10'000;
constexpr double kMaxDistanceM = 2e7;

Placement chained(const Placement& a_from_b, const Placement& b_from_c) {
  Vec3 origin = transformed(a_from_b.rotation, b_from_c.translation_m);
  for (size_t axis = 0; axis < 3; ++axis) origin[axis] += a_from_b.translation_m[axis];
  return {product(a_from_b.rotation, b_from_c.rotation), origin};
}

Placement inverse(const Placement& a_from_b) {
  const Mat3 rotation = transposed(a_from_b.rotation);
  const auto [x, y, z] = transformed(rotation, a_from_b.translation_m);
  return {rotation, {-x, -y, -z}};
}

}  // namespace

void FrameTree::add(const Transform& transform) {
  const Mat3 rotation = Pose::from_quaternion_xyzw(transform.rotation_xyzw).vehicle_from_body;
  if (!(dot(transform.translation_m, transform.translation_m) < kMaxDistanceM * kMaxDistanceM)) {
    refuse("a transform is longer than the Earth is wide");
  }
  if (by_child_.size() == kMaxFrames) refuse("there are more than {} frames", kMaxFrames);
  for (std::string above = transform.parent; above != transform.child;) {
    const auto link = by_child_.find(above);
    if (link == by_child_.end()) {
      by_child_[transform.child] = {transform.parent, {rotation, transform.translation_m}};
      return;
    }
    above = link->second.parent;
  }
  refuse("the transforms form a loop");
}

bool FrameTree::knows(const std::string& frame) const {
  return std::ranges::any_of(by_child_,
                             [&](const auto& link) { return link.first == frame || link.second.parent == frame; });
}

std::pair<std::string, Placement> FrameTree::climb(std::string frame) const {
  Placement top_from_frame;
  for (auto link = by_child_.find(frame); link != by_child_.end(); link = by_child_.find(frame)) {
    top_from_frame = chained(link->second.parent_from_child, top_from_frame);
    frame = link->second.parent;
  }
  return {frame, top_from_frame};
}

std::optional<Placement> FrameTree::find(const std::string& to, const std::string& from) const {
  const auto [root, root_from_to] = climb(to);
  const auto [other_root, root_from_from] = climb(from);
  if (root != other_root) return std::nullopt;
  return chained(inverse(root_from_to), root_from_from);
}

}  // namespace camwarp::ros
