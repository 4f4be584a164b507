#include "selfdrive/pipeline/tensor_spec.h"

#include <fmt/ranges.h>

#include "common/error.h"
#include "selfdrive/pipeline/side_tensors.h"

namespace camwarp {
namespace {

// An output in no set makes one of its own with its side tensors, so that they can be received together.
std::string set_of(const Rig& rig, const RigOutput& output) {
  if (output.set >= 0) return rig.sets[output.set].name;
  return output.side.empty() ? "" : output.name;
}

TensorSpec side_spec(const SideTensor& side, std::vector<int> outputs, std::vector<int64_t> shape, std::string set) {
  return {.kind = TensorKind::kSide,
          .outputs = std::move(outputs),
          .info = {.output = side.name,
                   .shape = std::move(shape),
                   .dtype = DType::kFloat32,
                   .layout = std::string(kSideKindNames[static_cast<size_t>(side.kind)]),
                   .set = std::move(set)},
          .side = side.kind};
}

}  // namespace

std::vector<TensorSpec> tensor_specs(const Rig& rig) {
  std::vector<TensorSpec> specs;
  for (int index = 0; index < std::ssize(rig.outputs); ++index) {
    const RigOutput& output = rig.outputs[index];
    specs.push_back({.outputs = {index},
                     .info = {.output = output.name,
                              .shape = output.shape(),
                              .dtype = output.format.dtype,
                              .layout = std::string(name_of(output.format.layout)),
                              .set = set_of(rig, output)}});
  }
  for (const RigSet& set : rig.sets) {
    if (set.stack.empty()) continue;
    TensorInfo stack = specs[set.outputs.front()].info;
    stack.output = set.stack;
    stack.shape.insert(stack.shape.begin(), std::ssize(set.outputs));
    specs.push_back({TensorKind::kStack, set.outputs, std::move(stack)});
  }
  for (int index = 0; index < std::ssize(rig.outputs); ++index) {
    for (const SideTensor& side : rig.outputs[index].side) {
      std::vector<int64_t> shape = side_shape(side.kind);
      if (shape.empty()) shape.push_back(1);
      specs.push_back(side_spec(side, {index}, std::move(shape), set_of(rig, rig.outputs[index])));
    }
  }
  for (const RigSet& set : rig.sets) {
    for (const SideTensor& side : set.side) {
      std::vector<int64_t> shape = side_shape(side.kind);
      shape.insert(shape.begin(), std::ssize(set.outputs));
      specs.push_back(side_spec(side, set.outputs, std::move(shape), set.name));
    }
  }
  return specs;
}

TensorSpec tensor_spec(const Rig& rig, std::string_view name) {
  std::vector<std::string> names;
  for (TensorSpec& spec : tensor_specs(rig)) {
    if (spec.info.output == name) return std::move(spec);
    names.push_back(spec.info.output);
  }
  refuse("the rig has no output \"{}\"; it has {}", name, fmt::join(names, ", "));
}

}  // namespace camwarp
