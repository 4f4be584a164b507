#include "selfdrive/pipeline/group_shape.h"

#include <algorithm>

namespace camwarp {
namespace {

GroupShape shape_of(const Rig& rig, std::vector<int> outputs, double tolerance_ms, int stack) {
  GroupShape shape{.outputs = std::move(outputs), .stack = stack, .tolerance_ms = tolerance_ms};
  shape.lane_of_source.assign(rig.sources.size(), -1);
  for (const int output : shape.outputs) {
    for (const int camera : rig.outputs[output].cameras) {
      if (std::ranges::count(shape.cameras, camera) == 0) shape.cameras.push_back(camera);
      const int source = rig.cameras[camera].source;
      if (shape.lane_of_source[source] >= 0) continue;
      shape.lane_of_source[source] = static_cast<int>(shape.sources.size());
      shape.sources.push_back(source);
    }
  }
  return shape;
}

}  // namespace

std::vector<GroupShape> group_shapes(const Rig& rig) {
  std::vector<GroupShape> shapes;
  auto next_stack = static_cast<int>(rig.outputs.size());
  for (const RigSet& set : rig.sets) {
    shapes.push_back(shape_of(rig, set.outputs, set.tolerance_ms, set.stack.empty() ? -1 : next_stack++));
  }
  for (int output = 0; output < std::ssize(rig.outputs); ++output) {
    if (rig.outputs[output].set < 0) shapes.push_back(shape_of(rig, {output}, rig.outputs[output].tolerance_ms, -1));
  }
  return shapes;
}

}  // namespace camwarp
