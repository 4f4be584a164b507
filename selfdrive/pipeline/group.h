#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "selfdrive/pipeline/group_plans.h"
#include "selfdrive/pipeline/pairer.h"
#include "selfdrive/pipeline/tensor_maker.h"
#include "selfdrive/pipeline/worker.h"

namespace camwarp {

// The frames, calibrations, plans and history of outputs that are made together. No group waits for another.
class Group {
 public:
  // `ledgers` has one entry for each of Rig::sources, `calibrations` for each of Rig::cameras.
  Group(const Rig& rig, GroupShape shape, std::span<SourceLedger> ledgers, std::vector<Calibration> calibrations,
        TensorSink& sink);
  Group(const Group&) = delete;

  const GroupShape& shape() const { return shape_; }
  GroupPlans& plans() { return plans_; }
  Pairer& pairer() { return pairer_; }
  // About how many bytes a set takes to warp.
  size_t work_bytes() const;
  void continue_history(Group& before) { maker_.continue_history(before.maker_); }

  void push(int lane, const Frame& frame, Pace pace, int64_t now_ns);
  void restart(int lane, int64_t publish_ns);
  // Keeps the latest `limit` that are not yet due.
  void schedule(int camera, const Calibration& calibration, size_t limit);

  // Takes the next set of frames, or live the newest. For a set that is not live, the plans that it needs are then
  // wanted. False if there is none.
  bool take(int64_t now_ns, bool flush);
  Pace pace() const { return set_.pace; }
  // Makes and publishes the tensors of that set. May be repeated after a BackendError.
  void emit(Backend& backend);
  void abandon_frames();
  int64_t retry_ns() const { return is_blocked_ || is_warping_ ? kNever : pairer_.retry_ns(); }
  // The lane's oldest frame that is waiting or being warped, or null.
  const QueuedFrame* oldest(int lane) const;

  // From now on, emit() of a live set only starts its warp, on a thread of the group's own, which then calls `wake`.
  void warp_aside(std::function<void()> wake) { wake_ = std::move(wake); }
  // While this is so, only push() and schedule() may change the group, and its plans may not be installed.
  bool is_warping() const { return is_warping_; }
  // Publishes that warp if it has ended, or with `wait` once it has.
  void collect_warp(bool wait);

  // Between sets: wants the calibrations that hold for every frame still to come.
  void want_due_calibrations();

 private:
  struct Scheduled {
    int camera;
    uint64_t after_serial;  // The camera's last frame that came before it.
    Calibration calibration;
  };

  bool has_frames_to_warp();
  void publish_if_whole();
  void want_calibrations(int64_t capture_ns);
  LaneMask lanes_where(bool (*is_so)(const QueuedFrame&, const FrameLayout& planned)) const;

  const Rig& rig_;
  const GroupShape shape_;
  std::span<SourceLedger> ledgers_;
  TensorSink& sink_;
  Pairer pairer_;
  GroupPlans plans_;
  TensorMaker maker_;
  FrameSet set_;
  std::vector<Scheduled> schedule_;
  bool is_blocked_ = false;  // By a sink without room.

  std::function<void()> wake_;
  Backend* aside_backend_ = nullptr;
  bool is_warping_ = false;
  std::optional<Worker> warper_;  // Started at its first use, so that it inherits the frame path's priority.
};

}  // namespace camwarp
