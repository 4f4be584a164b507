#pragma once

#include <vector>

#include "selfdrive/rig/rig.h"

namespace camwarp {

// Outputs that are made together, from one set of frames: a set, or an output that is in none.
struct GroupShape {
  std::vector<int> outputs;         // Indices into Rig::outputs.
  std::vector<int> tensors;         // Indices into tensor_specs(): those outputs, any stack, and side tensors.
  int stack = -1;                   // Index into describe_tensors(), or -1.
  std::vector<int> cameras;         // Indices into Rig::cameras.
  std::vector<int> sources;         // Indices into Rig::sources. A source's place here is its lane.
  std::vector<int> lane_of_source;  // For each of Rig::sources; -1 if the group does not read it.
  double tolerance_ms = 0;

  int lane_of(const RigCamera& camera) const { return lane_of_source[camera.source]; }
};

std::vector<GroupShape> group_shapes(const Rig& rig);

}  // namespace camwarp
