#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "selfdrive/pipeline/group_plans.h"
#include "selfdrive/pipeline/worker.h"

namespace camwarp {

// Decides whose plans are built next, and builds them: live on a thread of its own, one group at a time. Groups are
// named by their place in `plans`. Each method that builds or installs may throw BackendError.
class PlanScheduler {
 public:
  // Builds every group's plans. With `wake` it is live, and that thread calls it when collect() has work to do.
  // `on_installed` hears of each later change that has taken over.
  PlanScheduler(std::vector<GroupPlans*> plans, Backend& backend, std::function<void()> wake,
                std::function<void(size_t group)> on_installed);

  // Live: begins to build what is wanted and to free what is old, unless it is at work or has yet to be collected.
  void start();
  // The group whose new plans are ready for collect() to install.
  std::optional<size_t> built() const;
  void collect();

  // Returns once the group has the plans that it wants, or has given them up. May collect another group's first.
  void build_now(size_t group);
  // Plans what is active again for another backend. If that throws, the old one stays.
  void move_to(Backend& backend);

  // Live: how often a change was given up, and why. Offline the error is thrown.
  uint64_t failures() const { return failures_; }
  const std::string& last_error() const { return last_error_; }

 private:
  std::optional<size_t> next_to_build();
  void conclude(size_t group, const std::exception_ptr& error);

  const std::vector<GroupPlans*> plans_;
  Backend* backend_;
  const std::function<void(size_t)> on_installed_;
  uint64_t failures_ = 0;
  std::string last_error_;
  size_t turn_ = 0;

  // A group goes through these in turn. The builder's job reads the first and the last.
  std::optional<size_t> building_;
  std::optional<size_t> retiring_;  // Has old plans for the next job to free.
  std::optional<size_t> freeing_;
  std::optional<Worker> builder_;
};

}  // namespace camwarp
