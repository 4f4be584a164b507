#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "selfdrive/rig/rig.h"
#include "transforms/backend.h"

namespace camwarp {

// All that one output's plan depends on. Equal requests give equal plans.
struct PlanRequest {
  View view;
  std::vector<Pose> poses;           // For each of Rig::cameras; the rig's own wherever a pose changes nothing.
  std::vector<FrameLayout> layouts;  // For each of the output's cameras: its own part of its source's frame.

  bool operator==(const PlanRequest&) const = default;
};

// Turns an output, poses and layouts into a plan. It keeps the geometry of its last request, so a new stride or
// backend does not pay for that again, and a new pose reuses its storage.
//
//   OutputPlanner planner(rig, rig.outputs[0]);
//   std::unique_ptr<Plan> plan = planner.plan(backend, planner.request(poses, frame_layouts));
class OutputPlanner {
 public:
  // Both references are kept.
  OutputPlanner(const Rig& rig, const RigOutput& output) : rig_(rig), output_(output) {}

  // `poses` has one for each of Rig::cameras, or none for the rig's own. `frames` has the layout of the whole frame
  // for each of the output's cameras, or none for packed frames in the rig's formats. `view` replaces the output's.
  PlanRequest request(std::span<const Pose> poses = {}, std::span<const FrameLayout> frames = {},
                      const std::optional<View>& view = {}) const;

  // These throw InputError for a view that the cameras cannot give, or a map past the rig's memory budget.
  std::unique_ptr<Plan> plan(Backend& backend, const PlanRequest& request);
  // For a request that may not come again. Null where plan() is the only way.
  std::unique_ptr<Plan> single_use_plan(Backend& backend, const PlanRequest& request) const;
  // Valid until the next call of this or plan().
  const Reads& reads(const PlanRequest& request);

 private:
  const Rig& rig_;
  const RigOutput& output_;
  Reads reads_;
  std::optional<PlanRequest> made_for_;
};

// As raw files hold the source's frames, but for any padding.
inline FrameLayout packed_layout(const RigSource& source) { return FrameLayout::packed(source.size, source.format); }

}  // namespace camwarp
