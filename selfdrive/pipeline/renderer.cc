#include "selfdrive/pipeline/renderer.h"

#include <algorithm>
#include <list>

#include "common/error.h"

namespace camwarp {
namespace {

// A tensor's history entries, and those of the next, seldom span more calibrations than this.
constexpr size_t kPlansPerOutput = 4;

const TensorSource* find_source(const std::vector<TensorSource>& sources, std::string_view camera, int offset) {
  const auto found = std::ranges::find_if(
      sources, [&](const TensorSource& source) { return source.history == offset && source.camera == camera; });
  return found == sources.end() ? nullptr : &*found;
}

}  // namespace

struct TensorRenderer::Impl {
  struct CachedPlan {
    std::vector<Pose> poses;
    std::vector<FrameLayout> layouts;
    std::unique_ptr<Plan> plan;
  };

  struct Request {
    const TensorInfo& info;
    const FindFrame& find_frame;
    const FindCalibration& find_calibration;
  };

  bool render_output(int index, const Request& request, std::span<uint8_t> tensor) {
    const RigOutput& output = rig.outputs[index];
    const std::vector<int> offsets = output.history.empty() ? std::vector{0} : output.history;
    const auto count = static_cast<int>(offsets.size());
    for (int entry = 0; entry < count; ++entry) {
      if (!warp_entry(index, offsets[entry], request)) return false;
      place_history_entry(output.format, warped, entry, count, tensor);
    }
    return true;
  }

  // Into `warped`, which is left empty for an entry that was still zero.
  bool warp_entry(int index, int offset, const Request& request) {
    const RigOutput& output = rig.outputs[index];
    std::vector<Pose> poses = rig.poses();
    std::vector<FrameLayout> layouts;
    std::vector<FrameBuffer> buffers;
    warped.clear();
    for (const int camera_index : output.cameras) {
      const RigCamera& camera = rig.cameras[camera_index];
      const RigSource& spec = rig.sources[camera.source];
      const TensorSource* source = find_source(request.info.sources, camera.name, offset);
      const Frame* frame = source ? request.find_frame(camera.source, *source) : nullptr;
      if (source && !frame) return false;
      if (frame && frame->layout.size != spec.size) {
        refuse("\"{}\": a frame is {}x{} but the rig says {}x{}", spec.name, frame->layout.size.width,
               frame->layout.size.height, spec.size.width, spec.size.height);
      }
      layouts.push_back((frame ? frame->layout : FrameLayout::packed(spec.size)).tile(camera.region));
      buffers.push_back({frame ? frame->buffer.bytes : std::span<const uint8_t>()});

      // A missing camera's pose still decides where the seams lie.
      if (!source) source = find_source(request.info.missing_sources, camera.name, offset);
      if (!source) return true;
      if (source->calibration_id == 0) continue;
      const Calibration* calibration = find_calibration(*source, request);
      if (!calibration) return false;
      poses[camera_index] = pose_of(camera, *calibration);
    }
    warped.resize(output.format.frame_bytes());
    plan_for(index, std::move(poses), std::move(layouts)).start(buffers, warped);
    backend.finish();
    return true;
  }

  static const Calibration* find_calibration(const TensorSource& source, const Request& request) {
    for (const Calibration& own : request.info.calibrations) {
      if (own.id == source.calibration_id && own.camera == source.camera) return &own;
    }
    return request.find_calibration(source);
  }

  Plan& plan_for(int index, std::vector<Pose> poses, std::vector<FrameLayout> layouts) {
    std::list<CachedPlan>& cache = plans[index];
    const auto found = std::ranges::find_if(
        cache, [&](const CachedPlan& cached) { return cached.poses == poses && cached.layouts == layouts; });
    if (found != cache.end()) {
      cache.splice(cache.begin(), cache, found);
    } else {
      if (cache.size() == kPlansPerOutput) cache.pop_back();
      make_output_map(rig, rig.outputs[index], poses, map);
      std::unique_ptr<Plan> plan = backend.make_plan(map, layouts, rig.outputs[index].format);
      cache.push_front({std::move(poses), std::move(layouts), std::move(plan)});
    }
    return *cache.front().plan;
  }

  const Rig& rig;
  Backend& backend;
  std::vector<std::list<CachedPlan>> plans;  // By output, the latest used first.
  Map map;
  std::vector<uint8_t> warped;
};

TensorRenderer::TensorRenderer(const Rig& rig, Backend& backend) : impl_(new Impl{rig, backend}) {
  impl_->plans.resize(rig.outputs.size());
}

TensorRenderer::~TensorRenderer() = default;

bool TensorRenderer::render(const TensorInfo& info, const FindFrame& find_frame,
                            const FindCalibration& find_calibration, std::span<uint8_t> tensor) {
  const Rig& rig = impl_->rig;
  const std::vector<int> parts = outputs_in_tensor(rig, info.output);
  const size_t part_bytes = rig.outputs[parts.front()].tensor_bytes();
  if (tensor.size() != parts.size() * part_bytes) {
    refuse("a tensor of \"{}\" has {} bytes but the rig makes {}", info.output, tensor.size(),
           parts.size() * part_bytes);
  }
  const Impl::Request request{info, find_frame, find_calibration};
  for (size_t part = 0; part < parts.size(); ++part) {
    if (!impl_->render_output(parts[part], request, tensor.subspan(part * part_bytes, part_bytes))) return false;
  }
  return true;
}

}  // namespace camwarp
