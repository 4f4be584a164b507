#include "selfdrive/pipeline/pipeline.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "common/clock.h"
#include "selfdrive/pipeline/open_backend.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

// Arrays have no capture times, so calls are a nanosecond apart, and only reset() makes a gap.
constexpr int64_t kGapNs = kNsPerSecond;

Rig with_fixed_gap(Rig rig) {
  for (RigOutput& output : rig.outputs) output.history_gap_ms = static_cast<double>(kGapNs) / kNsPerMs;
  return rig;
}

// The daemon's pipeline, given frames that belong together and writing into the caller's arrays.
class ArrayPipeline final : TensorSink {
 public:
  ArrayPipeline(const Rig& rig, const std::string& backend)
      : described_(describe_tensors(rig)),
        is_posed_(rig.cameras.size()),
        pipeline_(with_fixed_gap(rig), open_backend(rig, backend).backend, *this) {}

  std::string backend() const { return pipeline_.backend().name(); }

  // A gap clears every history, and unlike a restart it does so whichever sources come next.
  void reset() { capture_ns_ += kGapNs; }

  // `frames` has an array or None for each source, and `tensors` an array for each tensor that they make.
  void process(const nb::list& frames, const nb::dict& poses, const nb::list& tensors) {
    const Rig& rig = pipeline_.rig();
    ++capture_ns_;
    ++frame_id_;

    // All is checked before the first push: the pipeline must keep no frame of a call that fails.
    std::deque<Borrowed> borrowed;
    given_.clear();
    for (size_t source = 0; source < rig.sources.size(); ++source) {
      if (frames[source].is_none()) continue;
      const Borrowed& frame = borrowed.emplace_back(frames[source], Borrowed::kRows);
      const FrameLayout layout = frame.frame_layout(rig.sources[source].size, rig.sources[source].format);
      given_.emplace_back(source, Frame::of(frame.bytes(), layout, frame_id_, capture_ns_));
    }
    targets_.clear();
    for (const TensorInfo& info : described_) {
      const nb::handle tensor = tensors[targets_.size()];
      targets_.emplace_back();
      if (tensor.is_none()) continue;
      targets_.back() = borrowed.emplace_back(tensor, Borrowed::kWritable).bytes();
      if (targets_.back().size() != info.byte_count()) refuse("the array for \"{}\" has the wrong size", info.output);
    }
    set_poses(poses);

    const nb::gil_scoped_release unlocked;
    for (const auto& [source, frame] : given_) pipeline_.push(source, frame);
    pipeline_.flush();
    // An array that was not filled must never reach the caller.
    if (std::ranges::any_of(targets_, [](auto target) { return !target.empty(); })) {
      throw std::logic_error("the pipeline dropped a frame");
    }
  }

 private:
  std::span<uint8_t> begin(int tensor) override {
    if (targets_[tensor].empty()) throw std::logic_error("the pipeline made a tensor that was not expected");
    return targets_[tensor];
  }
  void publish(int tensor, TensorInfo& /*info*/) override { targets_[tensor] = {}; }

  // A camera that is not named goes back to the rig's pose. The pipeline plans again only for a pose that differs.
  void set_poses(const nb::dict& poses) {
    const Rig& rig = pipeline_.rig();
    std::vector<bool> was_posed = std::exchange(is_posed_, std::vector<bool>(rig.cameras.size()));
    for (size_t camera = 0; camera < was_posed.size(); ++camera) {
      if (was_posed[camera]) pipeline_.calibrate({.camera = rig.cameras[camera].name});
    }
    for (const auto [name, pose] : poses) {
      const auto camera = nb::cast<std::string>(name);
      is_posed_[static_cast<size_t>(rig.camera_index(camera))] = true;
      pipeline_.calibrate(to_calibration(camera, pose, 1));
    }
  }

  std::vector<TensorInfo> described_;
  std::vector<bool> is_posed_;  // By camera: whether the last call gave it a pose.
  int64_t capture_ns_ = 0;
  uint64_t frame_id_ = 0;

  // Valid during process().
  std::vector<std::pair<int, Frame>> given_;
  std::vector<std::span<uint8_t>> targets_;

  Pipeline pipeline_;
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
