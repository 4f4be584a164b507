#include "selfdrive/pipeline/renderer.h"

#include <algorithm>
#include <deque>
#include <list>
#include <optional>

#include "common/error.h"
#include "selfdrive/pipeline/output_planner.h"
#include "selfdrive/pipeline/recolor.h"
#include "selfdrive/pipeline/side_tensors.h"
#include "selfdrive/pipeline/tensor_spec.h"

namespace camwarp {
namespace {

// A tensor's history entries, and those of the next, seldom span more calibrations than this.
constexpr size_t kPlansPerOutput = 4;

struct Request {
  const TensorInfo& info;
  const TensorRenderer::FindFrame& find_frame;
  const TensorRenderer::FindCalibration& find_calibration;

  const TensorSource* shown(const RigCamera& camera, int offset) const {
    const auto found = std::ranges::find_if(info.sources, [&](const TensorSource& source) {
      return source.history == offset && source.camera == camera.name;
    });
    return found == info.sources.end() ? nullptr : &*found;
  }

  const TensorSource* missing(const RigCamera& camera, int offset, uint64_t mark = 0) const {
    const auto found = std::ranges::find_if(info.missing_sources, [&](const TensorSource& source) {
      return source.history == offset && source.camera == camera.name && source.sequence == mark;
    });
    return found == info.missing_sources.end() ? nullptr : &*found;
  }

  // A missing camera's pose still decides where the seams lie, and what the matrices hold.
  const TensorSource* named(const RigCamera& camera, int offset) const {
    const TensorSource* source = shown(camera, offset);
    return source ? source : missing(camera, offset);
  }

  bool is_absent(const Rig& rig, const RigOutput& output, size_t part, int offset) const {
    return std::ranges::any_of(output.cameras, [&](int camera) {
      return !named(rig.cameras[camera], offset) || missing(rig.cameras[camera], offset, absent_part_mark(part));
    });
  }

  const Calibration* calibration(const TensorSource& source) const {
    for (const Calibration& own : info.calibrations) {
      if (own.id == source.calibration_id && own.camera == source.camera) return &own;
    }
    return find_calibration(source);
  }

  // Of an entry that is not absent. Nothing if a calibration is not found.
  std::optional<std::vector<Pose>> poses(const Rig& rig, const RigOutput& output, int offset) const {
    std::vector<Pose> poses = rig.poses();
    for (const int camera : output.cameras) {
      const TensorSource& source = *named(rig.cameras[camera], offset);
      if (source.calibration_id == 0) continue;
      const Calibration* found = calibration(source);
      if (!found) return std::nullopt;
      poses[camera] = pose_of(rig.cameras[camera], *found);
    }
    return poses;
  }
};

// An output's latest plans.
class PlanCache {
 public:
  PlanCache(const Rig& rig, const RigOutput& output) : planner_(rig, output) {}

  Plan& plan(Backend& backend, std::span<const Pose> poses, std::span<const FrameLayout> frames) {
    PlanRequest request = planner_.request(poses, frames);
    const auto found = std::ranges::find(plans_, request, &Cached::request);
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
    } else {
      if (plans_.size() == kPlansPerOutput) plans_.pop_back();
      std::unique_ptr<Plan> plan = planner_.plan(backend, request);
      plans_.push_front({std::move(request), std::move(plan)});
    }
    return *plans_.front().plan;
  }

 private:
  struct Cached {
    PlanRequest request;
    std::unique_ptr<Plan> plan;
  };

  OutputPlanner planner_;
  std::list<Cached> plans_;  // The latest used first.
};

}  // namespace

struct TensorRenderer::Impl {
  bool render_picture(int index, size_t part, const Request& request, std::span<uint8_t> tensor) {
    const RigOutput& output = rig.outputs[index];
    const std::vector<int> offsets = output.history.empty() ? std::vector{0} : output.history;
    const auto count = static_cast<int>(offsets.size());
    for (int entry = 0; entry < count; ++entry) {
      warped.clear();
      if (!request.is_absent(rig, output, part, offsets[entry]) && !warp(index, offsets[entry], request)) return false;
      place_history_entry(output.format, warped, entry, count, tensor);
    }
    return true;
  }

  bool warp(int index, int offset, const Request& request) {
    const RigOutput& output = rig.outputs[index];
    std::vector<FrameLayout> layouts;
    std::vector<FrameBuffer> buffers;
    std::vector<Frame> frames;
    for (const int camera : output.cameras) {
      const RigSource& spec = rig.sources[rig.cameras[camera].source];
      const TensorSource* source = request.shown(rig.cameras[camera], offset);
      const Frame* frame = source ? request.find_frame(rig.cameras[camera].source, *source) : nullptr;
      if (source && !frame) return false;
      if (frame && frame->layout.size != spec.size) {
        refuse("\"{}\": a frame is {}x{} but the rig says {}x{}", spec.name, frame->layout.size.width,
               frame->layout.size.height, spec.size.width, spec.size.height);
      }
      const Frame& read = frames.emplace_back(frame ? in_rig_colors(*frame, rig, rig.cameras[camera].source) : Frame{});
      layouts.push_back(frame ? read.layout : packed_layout(spec));
      buffers.push_back({read.buffer.bytes});
    }
    const std::optional<std::vector<Pose>> poses = request.poses(rig, output, offset);
    if (!poses) return false;
    warped.resize(output.format.frame_bytes());
    plans[index].plan(backend, *poses, layouts).start(buffers, warped);
    backend.finish();
    return true;
  }

  bool render_side(SideKind kind, int index, size_t part, const Request& request, std::span<uint8_t> tensor) const {
    const RigOutput& output = rig.outputs[index];
    if (request.is_absent(rig, output, part, 0)) return false;
    const std::optional<std::vector<Pose>> poses = request.poses(rig, output, 0);
    if (!poses) return false;
    const bool is_present = std::ranges::any_of(
        output.cameras, [&](int camera) { return request.shown(rig.cameras[camera], 0) != nullptr; });
    write_side_part(kind, side_matrices(rig, output, output.view, *poses), is_present, tensor);
    return true;
  }

  const Rig& rig;
  Backend& backend;
  std::deque<PlanCache> plans;  // By output.
  std::vector<uint8_t> warped;
};

TensorRenderer::TensorRenderer(const Rig& rig, Backend& backend) : impl_(new Impl{rig, backend}) {
  for (const RigOutput& output : rig.outputs) impl_->plans.emplace_back(rig, output);
}

TensorRenderer::~TensorRenderer() = default;

bool TensorRenderer::render(const TensorInfo& info, const FindFrame& find_frame,
                            const FindCalibration& find_calibration, std::span<uint8_t> tensor) {
  const TensorSpec spec = tensor_spec(impl_->rig, info.output);
  if (tensor.size() != spec.info.byte_count()) {
    refuse("a tensor of \"{}\" has {} bytes but the rig makes {}", info.output, tensor.size(), spec.info.byte_count());
  }
  const Request request{info, find_frame, find_calibration};
  const size_t part_bytes = tensor.size() / spec.outputs.size();
  for (size_t part = 0; part < spec.outputs.size(); ++part) {
    const std::span<uint8_t> bytes = tensor.subspan(part * part_bytes, part_bytes);
    const bool is_made = spec.kind == TensorKind::kSide
                             ? impl_->render_side(spec.side, spec.outputs[part], part, request, bytes)
                             : impl_->render_picture(spec.outputs[part], part, request, bytes);
    if (!is_made) return false;
  }
  return true;
}

}  // namespace camwarp
