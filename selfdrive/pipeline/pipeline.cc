#include "selfdrive/pipeline/pipeline.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>

#include "common/error.h"
#include "selfdrive/pipeline/group.h"
#include "selfdrive/pipeline/worker.h"

namespace camwarp {
namespace {

// How many calibrations of one camera may wait for their capture times in a live pipeline.
constexpr size_t kMaxScheduledLive = 256;

// Also gives id 0 the angles of the rig's pose, which tensors then name.
Calibration checked(const RigCamera& camera, const Calibration& calibration) {
  if (calibration.id == 0) {
    Calibration own = calibration_of(camera.name, camera.model.pose);
    own.from_capture_ns = calibration.from_capture_ns;
    return own;
  }
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (!std::ranges::all_of(calibration.rpy_rad, is_finite) || !pose_of(camera, calibration).is_valid()) {
    refuse("camera \"{}\": a calibration's angles and position must be finite numbers", camera.name);
  }
  return calibration;
}

}  // namespace

struct Pipeline::Impl {
  Impl(Rig own_rig, std::unique_ptr<Backend> own_backend, TensorSink& own_sink, PipelineOptions own_options)
      : rig(std::move(own_rig)),
        backend(std::move(own_backend)),
        sink(own_sink),
        options(std::move(own_options)),
        ledgers(rig.sources.size()) {
    for (const RigCamera& camera : rig.cameras) calibrations.push_back(checked(camera, {}));
    for (const Calibration& calibration : options.calibrations) {
      const int camera = rig.camera_index(calibration.camera);
      calibrations[camera] = checked(rig.cameras[camera], calibration);
    }
    for (GroupShape& shape : group_shapes(rig)) {
      groups.emplace_back(rig, std::move(shape), ledgers, calibrations, sink);
    }
    for (const auto& [name, layout] : options.layouts) {
      const int source = rig.find_source(name);
      if (source < 0 || layout.size != rig.sources[source].size) continue;
      for_each_reader(
          source, [&, &expected = layout](Group& group, int lane) { group.plans().wanted.layouts[lane] = expected; });
    }
    for (Group& group : groups) {
      GroupPlans& plans = group.plans();
      plans.prepare(plans.wanted);
      plans.build(*backend);
      plans.install();
    }
    if (options.wake) builder.emplace("plan builder", [this] { run_job(); }, options.wake);
  }

  ~Impl() {
    builder.reset();
    backend->forget_buffers();
  }

  // Calls `visit(group, lane)` for each group that reads the source.
  template <typename Visit>
  void for_each_reader(int source, Visit&& visit) {
    for (Group& group : groups) {
      if (const int lane = group.shape().lane_of_source.at(source); lane >= 0) visit(group, lane);
    }
  }

  void push(int source, const Frame& frame, int64_t now_ns) {
    const RigSource& spec = rig.sources.at(source);
    frame.layout.check(frame.buffer.bytes.size());
    const FrameInfo& info = frame.info;
    const Size size = frame.layout.size;
    const Pace pace = !builder ? Pace::kOffline : info.lossless ? Pace::kLossless : Pace::kLive;
    if (pace == Pace::kOffline && size != spec.size) {
      refuse("\"{}\": the frame is {}x{} but the rig says {}x{}", spec.name, size.width, size.height, spec.size.width,
             spec.size.height);
    }

    SourceLedger& ledger = ledgers[source];
    const bool is_first = ledger.stats.frames++ == 0;
    const FrameInfo last = std::exchange(ledger.stats.last, info);
    ledger.stats.size = size;
    const bool restarted = !is_first && (info.stream_id != last.stream_id || info.frame_id < last.frame_id ||
                                         info.capture_ns < last.capture_ns);
    if (restarted) {
      ++ledger.stats.restarts;
      for_each_reader(source, [&](Group& group, int lane) {
        // A partner that restarted a moment ago is waiting for this very frame.
        if (pace != Pace::kLive && !group.pairer().is_awaited(lane, info.capture_ns))
          run(group, now_ns, /*flush=*/true);
        group.restart(lane);
      });
      if (info.stream_id != last.stream_id) backend->forget_buffers();
    }

    if (size != spec.size) return ledger.count_refused(Drop::kWrongSize);
    if (info.incomplete) return ledger.count_refused(Drop::kIncomplete);
    if (!is_first && !restarted && !last.incomplete && info.frame_id == last.frame_id &&
        info.capture_ns == last.capture_ns) {
      return ledger.count_refused(Drop::kRepeated);
    }
    ledger.admit(info.capture_ns, restarted);
    for_each_reader(source, [&](Group& group, int lane) { group.push(lane, frame, pace, now_ns); });
  }

  int64_t process(int64_t now_ns, bool flush) {
    if (builder && !builder->is_busy()) with_fall_back([&] { collect_job(); });
    int64_t retry_ns = kNever;
    for (Group& group : groups) {
      run(group, now_ns, flush);
      retry_ns = std::min(retry_ns, group.retry_ns());
    }
    if (builder) {
      for (Group& group : groups) group.want_due_calibrations();
      // A job that has ended since it was looked at above is collected in the call that its wake() brings.
      if (!building && !builder->is_busy()) start_job();
    }
    return retry_ns;
  }

  void run(Group& group, int64_t now_ns, bool flush) {
    try {
      while (group.take(now_ns, flush)) {
        with_fall_back([&] {
          if (group.pace() != Pace::kLive) build_now(group);
          group.emit(*backend);
        });
      }
    } catch (...) {
      // The caller may have lent these frames only for this call.
      for (Group& each : groups) each.abandon_frames();
      throw;
    }
  }

  template <typename Work>
  void with_fall_back(Work&& work) {
    try {
      work();
    } catch (const BackendError& error) {
      if (!options.fall_back) throw;
      set_backend(options.fall_back(error));
      work();
    }
  }

  void set_backend(std::unique_ptr<Backend> next) {
    if (builder) {
      builder->wait();
      builder->take_error();
      building = retiring = nullptr;  // What it built is still wanted, and will be built again.
    }
    try {
      for (Group& group : groups) {
        group.plans().prepare(group.plans().active());
        group.plans().build(*next, /*is_new_backend=*/true);
      }
    } catch (...) {
      for (Group& group : groups) group.plans().discard_old();
      throw;
    }
    for (Group& group : groups) {
      group.plans().install();
      group.plans().discard_old();
    }
    backend = std::move(next);
  }

  void build_now(Group& group) {
    GroupPlans& plans = group.plans();
    if (builder && (building == &group || plans.wanted != plans.active())) {
      builder->wait();
      collect_job();
    }
    if (plans.wanted == plans.active()) return;
    plans.prepare(plans.wanted);
    std::exception_ptr error;
    try {
      plans.build(*backend);
    } catch (...) {
      error = std::current_exception();
    }
    conclude_build(group, error);
    plans.discard_old();
  }

  void conclude_build(Group& group, const std::exception_ptr& error) {
    GroupPlans& plans = group.plans();
    try {
      if (error) std::rethrow_exception(error);
    } catch (const BackendError&) {
      throw;
    } catch (const std::exception& failure) {
      plans.give_up();
      if (!builder) throw;
      ++plan_failures;
      last_plan_error = failure.what();
      return;
    }
    plans.install();
    for (const int camera : group.shape().cameras) {
      const Calibration& calibration = plans.active().calibrations[camera];
      if (calibration == plans.previous().calibrations[camera] || calibration == calibrations[camera]) continue;
      calibrations[camera] = calibration;
      sink.on_calibration(calibration);
    }
  }

  // A new layout comes first, since frames wait for it. Otherwise the groups take turns.
  Group* next_to_build() {
    for (Group& group : groups) {
      if (group.plans().wanted.layouts != group.plans().active().layouts) return &group;
    }
    for (size_t tried = 0; tried < groups.size(); ++tried) {
      Group& group = groups[turn++ % groups.size()];
      if (group.plans().wanted != group.plans().active()) return &group;
    }
    return nullptr;
  }

  void start_job() {
    building = next_to_build();
    discarding = std::exchange(retiring, nullptr);
    if (building) building->plans().prepare(building->plans().wanted);
    if (building || discarding) builder->start();
  }

  void run_job() const {
    if (discarding) discarding->plans().discard_old();
    if (building) building->plans().build(*backend);
  }

  void collect_job() {
    if (!building) return;
    retiring = std::exchange(building, nullptr);
    conclude_build(*retiring, builder->take_error());
  }

  const Rig rig;
  std::unique_ptr<Backend> backend;
  TensorSink& sink;
  PipelineOptions options;
  std::vector<SourceLedger> ledgers;
  std::vector<Calibration> calibrations;
  std::deque<Group> groups;
  uint64_t plan_failures = 0;
  std::string last_plan_error;

  // The builder's job, which is not changed while it is busy.
  Group* building = nullptr;
  Group* discarding = nullptr;
  Group* retiring = nullptr;  // Has old plans for the next job to free.
  size_t turn = 0;
  std::optional<Worker> builder;
};

Pipeline::Pipeline(Rig rig, std::unique_ptr<Backend> backend, TensorSink& sink, PipelineOptions options)
    : impl_(std::make_unique<Impl>(std::move(rig), std::move(backend), sink, std::move(options))) {}

Pipeline::~Pipeline() = default;

void Pipeline::calibrate(const Calibration& calibration) {
  const int camera = impl_->rig.camera_index(calibration.camera);
  const Calibration next = checked(impl_->rig.cameras[camera], calibration);
  for (Group& group : impl_->groups) group.schedule(camera, next, impl_->builder ? kMaxScheduledLive : SIZE_MAX);
}

void Pipeline::settle() {
  for (Group& group : impl_->groups) {
    group.want_due_calibrations();
    impl_->with_fall_back([&] { impl_->build_now(group); });
  }
}

void Pipeline::push(int source, const Frame& frame, int64_t now_ns) { impl_->push(source, frame, now_ns); }

void Pipeline::end_source(int source) {
  impl_->for_each_reader(source, [](Group& group, int lane) { group.end(lane); });
}

int64_t Pipeline::process(int64_t now_ns) { return impl_->process(now_ns, /*flush=*/false); }
void Pipeline::flush(int64_t now_ns) { impl_->process(now_ns, /*flush=*/true); }

bool Pipeline::has_room(int source) const {
  bool has_room = true;
  impl_->for_each_reader(source, [&](const Group& group, int lane) { has_room &= group.pairer().has_room(lane); });
  return has_room;
}

const FrameInfo* Pipeline::oldest_waiting(int source) const {
  const QueuedFrame* oldest = nullptr;
  impl_->for_each_reader(source, [&](const Group& group, int lane) {
    const QueuedFrame* frame = group.pairer().oldest(lane);
    if (frame && (!oldest || frame->serial < oldest->serial)) oldest = frame;
  });
  return oldest ? &oldest->frame.info : nullptr;
}

void Pipeline::continue_stats(const Pipeline& before) {
  for (size_t source = 0; source < impl_->ledgers.size(); ++source) {
    const int earlier = before.rig().find_source(impl_->rig.sources[source].name);
    if (earlier >= 0) impl_->ledgers[source].stats = before.stats(earlier);
  }
}

void Pipeline::set_backend(std::unique_ptr<Backend> backend) { impl_->set_backend(std::move(backend)); }
Backend& Pipeline::backend() const { return *impl_->backend; }
const Rig& Pipeline::rig() const { return impl_->rig; }
const SourceStats& Pipeline::stats(int source) const { return impl_->ledgers.at(source).stats; }
const Calibration& Pipeline::calibration(int camera) const { return impl_->calibrations.at(camera); }
uint64_t Pipeline::plan_failures() const { return impl_->plan_failures; }
const std::string& Pipeline::last_plan_error() const { return impl_->last_plan_error; }

}  // namespace camwarp
