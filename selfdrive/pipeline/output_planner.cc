#include "selfdrive/pipeline/output_planner.h"

#include <algorithm>

#include "transforms/dispatch/single_use_plan.h"

namespace camwarp {
namespace {

bool has_same_geometry(const PlanRequest& one, const PlanRequest& other) {
  return one.view == other.view && one.poses == other.poses &&
         std::ranges::equal(one.layouts, other.layouts, {}, &FrameLayout::format, &FrameLayout::format);
}

}  // namespace

PlanRequest OutputPlanner::request(std::span<const Pose> poses, std::span<const FrameLayout> frames,
                                   const std::optional<View>& view) const {
  PlanRequest request{.view = view.value_or(output_.view), .poses = rig_.poses()};
  // Where there are several cameras, their poses also decide which one is read.
  const bool poses_matter = !poses.empty() && (request.view.follows_pose() || output_.cameras.size() > 1);
  for (size_t place = 0; place < output_.cameras.size(); ++place) {
    const int index = output_.cameras[place];
    const RigCamera& camera = rig_.cameras[index];
    if (poses_matter) request.poses[index] = poses[index];
    const FrameLayout whole = frames.empty() ? packed_layout(rig_.sources[camera.source]) : frames[place];
    request.layouts.push_back(whole.tile(camera.region));
  }
  return request;
}

const Reads& OutputPlanner::reads(const PlanRequest& request) {
  if (made_for_ && has_same_geometry(*made_for_, request)) return reads_;
  made_for_.reset();
  std::vector<PixelFormat> formats;
  for (const FrameLayout& layout : request.layouts) formats.push_back(layout.format);
  // A map comes with two plans of about its size.
  make_reads(output_cameras(rig_, output_, request.poses), formats, request.view, output_.sampling, output_.format,
             reads_, rig_.settings.memory_budget_bytes / 2);
  made_for_ = request;
  return reads_;
}

std::unique_ptr<Plan> OutputPlanner::plan(Backend& backend, const PlanRequest& request) {
  return backend.make_plan(reads(request), request.layouts, output_.format);
}

std::unique_ptr<Plan> OutputPlanner::single_use_plan(Backend& backend, const PlanRequest& request) const {
  return make_single_use_plan(backend, output_cameras(rig_, output_, request.poses), request.layouts, request.view,
                              output_.sampling, output_.format);
}

}  // namespace camwarp
