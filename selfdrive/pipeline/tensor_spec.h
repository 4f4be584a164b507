#pragma once

#include <vector>

#include "msgs/messages.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

enum class TensorKind : uint8_t { kPicture, kStack, kSide };

// One of the tensors that a rig makes.
struct TensorSpec {
  TensorKind kind = TensorKind::kPicture;
  std::vector<int> outputs;            // Indices into Rig::outputs. The tensor has an equal part for each.
  TensorInfo info;                     // Its name, shape, type, layout and set.
  SideKind side = SideKind::kPresent;  // Of kSide.
};

// The outputs in the rig's order, then the stacks, then the side tensors. A tensor's index is its place here.
std::vector<TensorSpec> tensor_specs(const Rig& rig);

// Throws InputError for an unknown name, listing those that there are.
TensorSpec tensor_spec(const Rig& rig, std::string_view name);

// Parts of a stack may share a camera and still differ in history. One that lacks an entry which another has is
// named among the stack's missing_sources, with this as the `sequence`; a missing camera has 0 there.
constexpr uint64_t absent_part_mark(size_t part) { return part + 1; }

}  // namespace camwarp
