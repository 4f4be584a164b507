#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "selfdrive/pipeline/group_shape.h"
#include "selfdrive/pipeline/output_planner.h"
#include "selfdrive/pipeline/types.h"

namespace camwarp {

// All that a group's plans depend on.
struct PlanInputs {
  std::vector<Calibration> calibrations;   // For each of Rig::cameras; only the group's own are kept up.
  std::vector<FrameLayout> layouts;        // Of the whole frames, by lane.
  std::vector<std::optional<View>> views;  // For each of the group's outputs: in place of the rig's.

  bool operator==(const PlanInputs&) const = default;
};

// The plans of a group's outputs, and their matrices. They change all together, so no set mixes two calibrations of a
// camera.
//
// A change is prepare(), build(), install(), discard_old(). Another thread may run build() and discard_old() while
// this one runs the plans and changes `wanted`.
class GroupPlans {
 public:
  // Has no plans until the first change. Both references are kept.
  GroupPlans(const Rig& rig, const GroupShape& shape, std::vector<Calibration> calibrations);

  PlanInputs wanted;
  const PlanInputs& active() const { return active_; }
  // From install() until the next prepare().
  const PlanInputs& previous() const { return next_; }
  Plan& plan(size_t output) const { return *outputs_[output].plan; }
  const ViewMatrices& matrices(size_t output) const { return outputs_[output].matrices; }

  void prepare(const PlanInputs& inputs) { next_ = inputs; }
  enum class Purpose : uint8_t {
    kLasting,     // Builds what the change touches, and replaces single-use plans.
    kOneSet,      // The same, but prefers plans that are quick to build and slower to run.
    kNewBackend,  // Builds everything.
  };
  void build(Backend& backend, Purpose purpose = Purpose::kLasting);
  bool has_single_use_plans() const;
  void install();
  void discard_old();
  // In place of install(), after build() has thrown: stops wanting what was tried.
  void give_up();

 private:
  struct Output {
    OutputPlanner planner;
    PlanRequest request, next_request;
    std::unique_ptr<Plan> plan, next_plan;  // There is no next where the plan stays.
    ViewMatrices matrices, next_matrices;
    bool is_single_use = false, next_is_single_use = false;
  };

  const Rig& rig_;
  const GroupShape& shape_;
  PlanInputs active_;
  PlanInputs next_;
  std::vector<Output> outputs_;
};

}  // namespace camwarp
