#include "selfdrive/pipeline/group_plans.h"

namespace camwarp {

GroupPlans::GroupPlans(const Rig& rig, const GroupShape& shape, std::vector<Calibration> calibrations)
    : wanted{.calibrations = std::move(calibrations)}, rig_(rig), shape_(shape), outputs_(shape.outputs.size()) {
  for (const int source : shape.sources) {
    wanted.layouts.push_back(FrameLayout::packed(rig.sources[source].size, rig.sources[source].format));
  }
  active_ = next_ = wanted;
}

void GroupPlans::build(Backend& backend, bool is_new_backend) {
  discard_old();
  std::vector<Pose> poses = rig_.poses();
  for (const int camera : shape_.cameras) poses[camera] = pose_of(rig_.cameras[camera], next_.calibrations[camera]);

  for (size_t index = 0; index < outputs_.size(); ++index) {
    Output& output = outputs_[index];
    const RigOutput& spec = rig_.outputs[shape_.outputs[index]];
    bool has_moved = false;
    bool has_new_layout = false;
    std::vector<FrameLayout> layouts;
    for (const int camera_index : spec.cameras) {
      const RigCamera& camera = rig_.cameras[camera_index];
      const int lane = shape_.lane_of(camera);
      has_moved |= poses[camera_index] != pose_of(camera, active_.calibrations[camera_index]);
      has_new_layout |= next_.layouts[lane] != active_.layouts[lane];
      layouts.push_back(next_.layouts[lane].tile(camera.region));
    }
    // Where there are several cameras, their poses also decide which one is read.
    output.has_next_map = !output.plan || (has_moved && (spec.view.follows_pose() || spec.cameras.size() > 1));
    if (output.has_next_map) make_output_map(rig_, spec, poses, output.next_map);
    if (output.has_next_map || has_new_layout || is_new_backend) {
      output.next_plan = backend.make_plan(output.has_next_map ? output.next_map : output.map, layouts, spec.format);
    }
  }
}

void GroupPlans::install() {
  for (Output& output : outputs_) {
    if (output.has_next_map) std::swap(output.map, output.next_map);
    if (output.next_plan) std::swap(output.plan, output.next_plan);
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
}

}  // namespace camwarp
