#include "selfdrive/pipeline/plan_scheduler.h"

#include <utility>

namespace camwarp {
namespace {

bool wants_change(const GroupPlans& plans) { return plans.wanted != plans.active(); }

}  // namespace

PlanScheduler::PlanScheduler(std::vector<GroupPlans*> plans, Backend& backend, std::function<void()> wake,
                             std::function<void(size_t)> on_installed)
    : plans_(std::move(plans)), backend_(&backend), on_installed_(std::move(on_installed)) {
  for (GroupPlans* each : plans_) {
    each->prepare(each->wanted);
    each->build(backend);
    each->install();
  }
  if (!wake) return;
  const auto job = [this] {
    if (freeing_) plans_[*freeing_]->discard_old();
    if (building_) plans_[*building_]->build(*backend_);
  };
  builder_.emplace("plan builder", job, std::move(wake));
}

// A new layout comes first, since frames wait for it. Otherwise the groups take turns.
std::optional<size_t> PlanScheduler::next_to_build() {
  for (size_t group = 0; group < plans_.size(); ++group) {
    if (plans_[group]->wanted.layouts != plans_[group]->active().layouts) return group;
  }
  for (size_t tried = 0; tried < plans_.size(); ++tried) {
    if (const size_t group = turn_++ % plans_.size(); wants_change(*plans_[group])) return group;
  }
  return std::nullopt;
}

void PlanScheduler::start() {
  if (!builder_ || building_ || builder_->is_busy()) return;
  building_ = next_to_build();
  freeing_ = std::exchange(retiring_, std::nullopt);
  if (building_) plans_[*building_]->prepare(plans_[*building_]->wanted);
  if (building_ || freeing_) builder_->start();
}

std::optional<size_t> PlanScheduler::built() const {
  return builder_ && !builder_->is_busy() ? building_ : std::nullopt;
}

void PlanScheduler::collect() {
  const std::optional<size_t> group = built();
  if (!group) return;
  retiring_ = std::exchange(building_, std::nullopt);
  conclude(*group, builder_->take_error());
}

void PlanScheduler::build_now(size_t group) {
  GroupPlans& plans = *plans_[group];
  if (builder_ && (building_ == group || wants_change(plans))) {
    builder_->wait();
    collect();
  }
  if (!wants_change(plans)) return;
  plans.prepare(plans.wanted);
  std::exception_ptr error;
  try {
    plans.build(*backend_);
  } catch (...) {
    error = std::current_exception();
  }
  conclude(group, error);
  plans.discard_old();
}

void PlanScheduler::conclude(size_t group, const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const BackendError&) {
    throw;
  } catch (const std::exception& failure) {
    plans_[group]->give_up();
    if (!builder_) throw;
    ++failures_;
    last_error_ = failure.what();
    return;
  }
  plans_[group]->install();
  on_installed_(group);
}

void PlanScheduler::move_to(Backend& backend) {
  if (builder_) {
    builder_->wait();
    builder_->take_error();
    building_ = retiring_ = std::nullopt;  // What it built is still wanted, and will be built again.
  }
  try {
    for (GroupPlans* plans : plans_) {
      plans->prepare(plans->active());
      plans->build(backend, GroupPlans::Purpose::kNewBackend);
    }
  } catch (...) {
    for (GroupPlans* plans : plans_) plans->discard_old();
    throw;
  }
  for (GroupPlans* plans : plans_) {
    plans->install();
    plans->discard_old();
  }
  backend_ = &backend;
}

}  // namespace camwarp
