#include "selfdrive/pipeline/pipeline.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>

#include "common/error.h"
#include "selfdrive/pipeline/group.h"
#include "selfdrive/pipeline/plan_scheduler.h"
#include "selfdrive/pipeline/recolor.h"

namespace camwarp {
namespace {

// How many calibrations of one camera may wait for their capture times in a live pipeline.
constexpr size_t kMaxScheduledLive = 256;
// Less is warped in about the time that it takes to hand it to another thread and back.
constexpr size_t kLeastBytesForAThread = size_t{512} << 10;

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
        ledgers(rig.sources.size()),
        recolorers(rig.sources.size()) {
    for (const RigCamera& camera : rig.cameras) calibrations.push_back(checked(camera, {}));
    for (const Calibration& calibration : options.calibrations) {
      const int camera = rig.camera_index(calibration.camera);
      calibrations[camera] = checked(rig.cameras[camera], calibration);
    }
    for (GroupShape& shape : group_shapes(rig)) {
      groups.emplace_back(rig, std::move(shape), ledgers, calibrations, sink);
    }
    for (const auto& [name, layout] : options.layouts) expect_layout(rig.find_source(name), layout);
    std::vector<GroupPlans*> plans;
    for (Group& group : groups) plans.push_back(&group.plans());
    scheduler.emplace(std::move(plans), *backend, options.wake, [this](size_t group) { announce(groups[group]); });
    if (is_live()) share_out_cores();
  }

  ~Impl() {
    scheduler.reset();
    for (Group& group : groups) group.abandon_frames();
    backend->forget_buffers();
  }

  bool is_live() const { return options.wake != nullptr; }

  // Calls `visit(group, lane)` for each group that reads the source.
  template <typename Visit>
  void for_each_reader(int source, Visit&& visit) {
    for (Group& group : groups) {
      if (const int lane = group.shape().lane_of_source.at(source); lane >= 0) visit(group, lane);
    }
  }

  void expect_layout(int source, FrameLayout layout) {
    if (source < 0 || layout.size != rig.sources[source].size) return;
    layout.color_matrix.reset();
    layout.color_range.reset();
    for_each_reader(source, [&](Group& group, int lane) { group.plans().wanted.layouts[lane] = layout; });
  }

  // The smallest group always stays on the caller's thread.
  void share_out_cores() {
    std::vector<Group*> largest_first;
    for (Group& group : groups) largest_first.push_back(&group);
    std::ranges::stable_sort(largest_first, std::greater(), &Group::work_bytes);
    for (int place = 0; place < options.spare_cores && place + 1 < std::ssize(groups); ++place) {
      if (largest_first[place]->work_bytes() >= kLeastBytesForAThread) largest_first[place]->warp_aside(options.wake);
    }
  }

  void push(int source, const Frame& given, int64_t now_ns) {
    const RigSource& spec = rig.sources.at(source);
    given.layout.check(given.buffer.bytes.size());
    const FrameInfo& info = given.info;
    const Size size = given.layout.size;
    const Pace pace = !is_live() ? Pace::kOffline : info.lossless ? Pace::kLossless : Pace::kLive;
    if (pace == Pace::kOffline && size != spec.size) {
      refuse("\"{}\": the frame is {}x{} but the rig says {}x{}", spec.name, size.width, size.height, spec.size.width,
             spec.size.height);
    }

    SourceLedger& ledger = ledgers[source];
    const bool is_new_stream = info.stream_id != ledger.stats.last.stream_id;
    if (ledger.note(given)) {
      for_each_reader(source, [&](Group& group, int lane) {
        group.collect_warp(/*wait=*/true);
        // A partner that restarted a moment ago is waiting for this very frame.
        if (pace != Pace::kLive && !group.pairer().is_awaited(lane, info.capture_ns))
          emit_all(group, now_ns, /*flush=*/true);
        group.restart(lane, info.publish_ns);
      });
      if (is_new_stream) backend->forget_buffers();
    }
    if (size != spec.size) return ledger.count_refused(Drop::kWrongSize);
    if (info.incomplete) return ledger.count_refused(Drop::kIncomplete);
    if (ledger.repeats(info)) return ledger.count_refused(Drop::kRepeated);

    Frame frame = given;
    frame.info.frozen = false;
    ledger.admit(info);
    if (pace == Pace::kLive) ledger.judge_live(frame, spec.clock, clock_offsets, now_ns);
    if (recolorers[source].apply(frame, rig, source)) {
      ++ledger.stats.recolored;
      if (!given.intact()) return ledger.count_refused(Drop::kTorn);
    }
    for_each_reader(source, [&](Group& group, int lane) { group.push(lane, frame, pace, now_ns); });
  }

  int64_t process(int64_t now_ns, bool flush) {
    for (Group& group : groups) group.collect_warp(/*wait=*/flush);
    if (const std::optional<size_t> built = scheduler->built(); built && !groups[*built].is_warping()) {
      with_fall_back([&] { scheduler->collect(); });
    }
    int64_t retry_ns = kNever;
    for (Group& group : groups) {
      emit_all(group, now_ns, flush);
      retry_ns = std::min(retry_ns, group.retry_ns());
    }
    if (flush) finish_warps();
    if (is_live()) {
      for (Group& group : groups) group.want_due_calibrations();
      // A build or a warp that has ended since it was looked at above is collected in the call that its wake() brings.
      scheduler->start();
    }
    return retry_ns;
  }

  void emit_all(Group& group, int64_t now_ns, bool flush) {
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

  void finish_warps() {
    for (Group& group : groups) group.collect_warp(/*wait=*/true);
  }

  void build_now(const Group& group) {
    finish_warps();
    scheduler->build_now(std::ranges::find_if(groups, [&](const Group& each) { return &each == &group; }) -
                         groups.begin());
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
    finish_warps();
    scheduler->move_to(*next);
    backend = std::move(next);
  }

  // Tells the sink of the calibrations that have just taken over in a group.
  void announce(Group& group) {
    const GroupPlans& plans = group.plans();
    for (const int camera : group.shape().cameras) {
      const Calibration& calibration = plans.active().calibrations[camera];
      if (calibration == plans.previous().calibrations[camera] || calibration == calibrations[camera]) continue;
      calibrations[camera] = calibration;
      sink.on_calibration(calibration);
    }
  }

  const Rig rig;
  std::unique_ptr<Backend> backend;
  TensorSink& sink;
  PipelineOptions options;
  ClockOffsets clock_offsets;
  std::vector<SourceLedger> ledgers;
  std::vector<Recolorer> recolorers;
  std::vector<Calibration> calibrations;
  std::deque<Group> groups;
  std::optional<PlanScheduler> scheduler;
};

Pipeline::Pipeline(Rig rig, std::unique_ptr<Backend> backend, TensorSink& sink, PipelineOptions options)
    : impl_(std::make_unique<Impl>(std::move(rig), std::move(backend), sink, std::move(options))) {}

Pipeline::~Pipeline() = default;

void Pipeline::calibrate(const Calibration& calibration) {
  const int camera = impl_->rig.camera_index(calibration.camera);
  const Calibration next = checked(impl_->rig.cameras[camera], calibration);
  for (Group& group : impl_->groups) group.schedule(camera, next, impl_->is_live() ? kMaxScheduledLive : SIZE_MAX);
}

void Pipeline::settle() {
  impl_->finish_warps();
  for (Group& group : impl_->groups) {
    group.want_due_calibrations();
    impl_->with_fall_back([&] { impl_->build_now(group); });
  }
}

void Pipeline::push(int source, const Frame& frame, int64_t now_ns) { impl_->push(source, frame, now_ns); }
void Pipeline::set_clock_offsets(const ClockOffsets& offsets) { impl_->clock_offsets = offsets; }

void Pipeline::end_source(int source) {
  impl_->for_each_reader(source, [](Group& group, int lane) { group.pairer().set_ended(lane, true); });
}

void Pipeline::expect_source(int source) {
  impl_->for_each_reader(source, [](Group& group, int lane) { group.pairer().set_ended(lane, false); });
}

void Pipeline::promise(int source, FramePromise promise) {
  impl_->for_each_reader(source, [&](Group& group, int lane) { group.pairer().promise(lane, promise); });
}

int64_t Pipeline::process(int64_t now_ns) { return impl_->process(now_ns, /*flush=*/false); }
void Pipeline::flush(int64_t now_ns) { impl_->process(now_ns, /*flush=*/true); }
void Pipeline::finish_warps() { impl_->finish_warps(); }

bool Pipeline::has_room(int source) const {
  bool has_room = true;
  impl_->for_each_reader(source, [&](Group& group, int lane) { has_room &= group.pairer().has_room(lane); });
  return has_room;
}

const FrameInfo* Pipeline::oldest_waiting(int source) const {
  const QueuedFrame* oldest = nullptr;
  impl_->for_each_reader(source, [&](const Group& group, int lane) {
    const QueuedFrame* frame = group.oldest(lane);
    if (frame && (!oldest || frame->serial < oldest->serial)) oldest = frame;
  });
  return oldest ? &oldest->frame.info : nullptr;
}

void Pipeline::continue_from(Pipeline& before) {
  before.finish_warps();
  for (size_t source = 0; source < impl_->ledgers.size(); ++source) {
    const int earlier = before.rig().find_source(impl_->rig.sources[source].name);
    if (earlier >= 0) impl_->ledgers[source] = before.impl_->ledgers[earlier];
  }
  for (Group& group : impl_->groups) {
    for (Group& earlier : before.impl_->groups) group.continue_history(earlier);
  }
}

void Pipeline::set_backend(std::unique_ptr<Backend> backend) { impl_->set_backend(std::move(backend)); }
Backend& Pipeline::backend() const { return *impl_->backend; }
const Rig& Pipeline::rig() const { return impl_->rig; }
const SourceStats& Pipeline::stats(int source) const { return impl_->ledgers.at(source).stats; }
const Calibration& Pipeline::calibration(int camera) const { return impl_->calibrations.at(camera); }
const std::vector<Calibration>& Pipeline::calibrations() const { return impl_->calibrations; }
uint64_t Pipeline::plan_failures() const { return impl_->scheduler->failures(); }
const std::string& Pipeline::last_plan_error() const { return impl_->scheduler->last_error(); }

}  // namespace camwarp
