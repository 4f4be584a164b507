#include "selfdrive/pipeline/group_shape.h"

#include <algorithm>

#include "selfdrive/pipeline/tensor_spec.h"

namespace camwarp {
namespace {

GroupShape shape_of(const Rig& rig, const std::vector<int>& outputs, double tolerance_ms,
                    std::span<const TensorSpec> specs) {
  GroupShape shape{.outputs = outputs, .tensors = outputs, .tolerance_ms = tolerance_ms};
  for (auto tensor = static_cast<int>(rig.outputs.size()); tensor < std::ssize(specs); ++tensor) {
    if (std::ranges::count(outputs, specs[tensor].outputs.front()) == 0) continue;
    shape.tensors.push_back(tensor);
    if (specs[tensor].kind == TensorKind::kStack) shape.stack = tensor;
  }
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
  const std::vector<TensorSpec> specs = tensor_specs(rig);
  for (const RigSet& set : rig.sets) shapes.push_back(shape_of(rig, set.outputs, set.tolerance_ms, specs));
  for (int output = 0; output < std::ssize(rig.outputs); ++output) {
    if (rig.outputs[output].set < 0) shapes.push_back(shape_of(rig, {output}, rig.outputs[output].tolerance_ms, specs));
  }
  return shapes;
}

}  // namespace camwarp
