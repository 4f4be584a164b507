#include <algorithm>
#include <deque>
#include <functional>

#include "selfdrive/pipeline/open_backend.h"
#include "selfdrive/pipeline/tensor_maker.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

bool overlap(std::span<const uint8_t> one, std::span<const uint8_t> other) {
  return !one.empty() && !other.empty() && std::less()(one.data(), std::to_address(other.end())) &&
         std::less()(other.data(), std::to_address(one.end()));
}

// The daemon's plans and tensors, for frames that belong together and so need no times and no pairing. It writes into
// the caller's arrays.
class ArrayPipeline final : TensorSink {
 public:
  ArrayPipeline(Rig rig, const std::string& backend)
      : rig_(std::move(rig)),
        backend_(open_backend(rig_, backend).backend),
        reads_only_planes_(!backend_->name().starts_with("opencl")),
        described_(describe_tensors(rig_)),
        frames_(rig_.sources.size()),
        packed_copies_(rig_.sources.size()),
        targets_(described_.size()),
        calibrations_(rig_.cameras.size()),
        views_(rig_.outputs.size()) {
    for (GroupShape& shape : group_shapes(rig_)) {
      Outputs& group = groups_.emplace_back(rig_, std::move(shape), calibrations_, static_cast<TensorSink&>(*this));
      plan(group.plans, GroupPlans::Purpose::kLasting);
    }
  }

  std::string backend() const { return backend_->name(); }

  void reset() {
    for (Outputs& group : groups_) group.maker.clear_history();
  }

  // `frames` has a list of arrays or None for each source. `tensors` has an array for each tensor that they make, but
  // None for a member of a stack that is wanted nowhere else. A call that throws leaves no trace in the history.
  void process(const nb::list& frames, const nb::dict& poses, const nb::dict& views, const nb::list& tensors) {
    std::deque<BorrowedFrame> borrowed_frames;
    for (size_t source = 0; source < frames_.size(); ++source) {
      frames_[source] = {};
      if (frames[source].is_none()) continue;
      frames_[source] =
          readable(borrowed_frames.emplace_back(frames[source], packed_layout(rig_.sources[source])), source);
    }
    std::deque<Borrowed> borrowed_tensors;
    for (size_t tensor = 0; tensor < targets_.size(); ++tensor) {
      targets_[tensor] = {};
      if (tensors[tensor].is_none()) continue;
      targets_[tensor] = borrowed_tensors.emplace_back(tensors[tensor], Borrowed::kWritable).bytes();
      check_target(tensor);
    }
    std::ranges::fill(calibrations_, Calibration{});
    for (const auto [name, pose] : poses) {
      const auto camera = nb::cast<std::string>(name);
      calibrations_[rig_.camera_index(camera)] = to_calibration(camera, pose, 1);
    }
    std::ranges::fill(views_, std::nullopt);
    for (const auto [name, changes] : views) {
      const int output = rig_.output_index(nb::cast<std::string>(name));
      views_[output] = to_view(rig_, rig_.outputs[output], changes);
    }

    const Unlocked unlocked;
    for (Outputs& group : groups_) {
      // A pose or view earns a lasting plan by coming twice in a row.
      if (take_inputs(group) && (group.plans.wanted != group.plans.active() || group.plans.has_single_use_plans())) {
        plan(group.plans, GroupPlans::Purpose::kOneSet);
      }
    }
    for (Outputs& group : groups_) {
      if (group.set.lanes == 0) continue;
      group.maker.warp(group.set, group.plans, *backend_);
      group.maker.publish(group.set, group.plans);
    }
  }

 private:
  // Those that are made together.
  struct Outputs {
    Outputs(const Rig& rig, GroupShape own_shape, const std::vector<Calibration>& calibrations, TensorSink& sink)
        : shape(std::move(own_shape)), plans(rig, shape, calibrations), maker(rig, shape, sink) {
      set.frames.resize(shape.sources.size());
    }

    GroupShape shape;
    GroupPlans plans;
    TensorMaker maker;
    FrameSet set;
  };

  std::span<uint8_t> begin(int tensor) override { return targets_[tensor]; }
  void publish(int /*tensor*/, TensorInfo& /*info*/) override {}
  bool is_wanted(int tensor) override { return !targets_[tensor].empty(); }

  Frame readable(const BorrowedFrame& frame, size_t source) {
    if (std::optional<Frame> own = frame.in_place(reads_only_planes_)) return *own;
    const FrameLayout layout = packed_layout(rig_.sources[source]);
    packed_copies_[source].resize(layout.end());
    frame.copy_to(packed_copies_[source]);
    return Frame::of(packed_copies_[source], layout);
  }

  void check_target(size_t tensor) const {
    const std::span<const uint8_t> target = targets_[tensor];
    const std::string& name = described_[tensor].output;
    if (target.size() != described_[tensor].byte_count()) refuse("the array for \"{}\" has the wrong size", name);
    for (size_t other = 0; other < tensor; ++other) {
      if (!overlap(target, targets_[other])) continue;
      refuse("the arrays for \"{}\" and \"{}\" share memory", described_[other].output, name);
    }
    for (size_t source = 0; source < frames_.size(); ++source) {
      const Frame& frame = frames_[source];
      for (int plane = 0; !frame.buffer.bytes.empty() && plane < frame.layout.plane_count(); ++plane) {
        const auto [offset, stride] = frame.layout.planes[plane];
        const size_t length = stride * (frame.layout.rows(plane) - 1) + frame.layout.row_bytes(plane);
        if (!overlap(target, frame.buffer.bytes.subspan(offset, length))) continue;
        refuse("the array for \"{}\" shares memory with the frame of \"{}\"", name, rig_.sources[source].name);
      }
    }
  }

  // False if this call does not make the group's tensors.
  bool take_inputs(Outputs& group) {
    const GroupShape& shape = group.shape;
    group.set.lanes = 0;
    if (std::ranges::none_of(shape.tensors, [&](int tensor) { return is_wanted(tensor); })) return false;
    PlanInputs& wanted = group.plans.wanted;
    for (int lane = 0; lane < std::ssize(shape.sources); ++lane) {
      const Frame& frame = frames_[shape.sources[lane]];
      if (frame.buffer.bytes.empty()) continue;
      group.set.lanes |= lane_bit(lane);
      group.set.frames[lane].frame = frame;
      wanted.layouts[lane] = frame.layout;
    }
    for (const int camera : shape.cameras) wanted.calibrations[camera] = calibrations_[camera];
    for (size_t place = 0; place < shape.outputs.size(); ++place) wanted.views[place] = views_[shape.outputs[place]];
    return true;
  }

  void plan(GroupPlans& plans, GroupPlans::Purpose purpose) {
    plans.prepare(plans.wanted);
    plans.build(*backend_, purpose);
    plans.install();
    plans.discard_old();
  }

  const Rig rig_;
  std::unique_ptr<Backend> backend_;
  bool reads_only_planes_;
  std::vector<TensorInfo> described_;
  std::deque<Outputs> groups_;

  // Of the call in hand.
  std::vector<Frame> frames_;  // By source.
  std::vector<std::vector<uint8_t>> packed_copies_;
  std::vector<std::span<uint8_t>> targets_;  // By tensor.
  std::vector<Calibration> calibrations_;    // By camera.
  std::vector<std::optional<View>> views_;   // By output.
};

}  // namespace

void bind_pipeline(nb::module_& module) {
  nb::class_<ArrayPipeline>(module, "Pipeline")
      .def(nb::init<const Rig&, const std::string&>(), WithoutGil())
      .def("backend", &ArrayPipeline::backend)
      .def("reset", &ArrayPipeline::reset)
      .def("process", &ArrayPipeline::process);
}

}  // namespace camwarp::python
