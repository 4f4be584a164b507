#include "selfdrive/pipeline/group_plans.h"

#include <algorithm>

#include "selfdrive/pipeline/side_tensors.h"

namespace camwarp {

GroupPlans::GroupPlans(const Rig& rig, const GroupShape& shape, std::vector<Calibration> calibrations)
    : wanted{.calibrations = std::move(calibrations)}, rig_(rig), shape_(shape) {
  for (const int source : shape.sources) wanted.layouts.push_back(packed_layout(rig.sources[source]));
  for (const int output : shape.outputs) outputs_.push_back({OutputPlanner(rig, rig.outputs[output])});
  wanted.views.resize(outputs_.size());
  active_ = next_ = wanted;
}

void GroupPlans::build(Backend& backend, Purpose purpose) {
  discard_old();
  std::vector<Pose> poses = rig_.poses();
  for (const int camera : shape_.cameras) poses[camera] = pose_of(rig_.cameras[camera], next_.calibrations[camera]);

  for (size_t index = 0; index < outputs_.size(); ++index) {
    Output& output = outputs_[index];
    const RigOutput& spec = rig_.outputs[shape_.outputs[index]];
    std::vector<FrameLayout> frames;
    for (const int camera : spec.cameras) frames.push_back(next_.layouts[shape_.lane_of(rig_.cameras[camera])]);
    output.next_request = output.planner.request(poses, frames, next_.views[index]);
    output.next_matrices = side_matrices(rig_, spec, output.next_request.view, poses);
    const bool is_changed = !output.plan || purpose == Purpose::kNewBackend || output.next_request != output.request;
    if (!is_changed && !output.is_single_use) continue;
    if (is_changed && purpose == Purpose::kOneSet) {
      output.next_plan = output.planner.single_use_plan(backend, output.next_request);
    }
    output.next_is_single_use = output.next_plan != nullptr;
    if (!output.next_plan) output.next_plan = output.planner.plan(backend, output.next_request);
  }
}

bool GroupPlans::has_single_use_plans() const { return std::ranges::any_of(outputs_, &Output::is_single_use); }

void GroupPlans::install() {
  for (Output& output : outputs_) {
    if (output.next_plan) {
      std::swap(output.plan, output.next_plan);
      output.is_single_use = output.next_is_single_use;
    }
    std::swap(output.request, output.next_request);
    output.matrices = output.next_matrices;
  }
  std::swap(active_, next_);
}

void GroupPlans::discard_old() {
  for (Output& output : outputs_) output.next_plan.reset();
}

void GroupPlans::give_up() {
  for (const int camera : shape_.cameras) {
    if (wanted.calibrations[camera] == next_.calibrations[camera]) {
      wanted.calibrations[camera] = active_.calibrations[camera];
    }
  }
  if (wanted.layouts == next_.layouts) wanted.layouts = active_.layouts;
  if (wanted.views == next_.views) wanted.views = active_.views;
}

}  // namespace camwarp
