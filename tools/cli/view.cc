#include <algorithm>

#include "common/clock.h"
#include "common/error.h"
#include "common/flags.h"
#include "common/log.h"
#include "msgs/frames.h"
#include "msgs/status.h"
#include "msgs/tensors.h"
#include "selfdrive/pipeline/tensor_geometry.h"
#include "selfdrive/pipeline/types.h"
#include "selfdrive/recordings/play/open.h"
#include "tools/cli/command.h"
#include "tools/cli/input_flags.h"
#include "tools/media/sheet.h"
#include "transforms/backend.h"

namespace camwarp {
namespace {

constexpr std::string_view kSummary = "Draw an output's footprint on its cameras, beside the tensor as a picture";

using Frames = std::vector<std::optional<Frame>>;  // By source.

bool has_all(const Rig& rig, const RigOutput& output, const Frames& frames, std::span<const int> awaited) {
  return std::ranges::all_of(output.cameras, [&](int camera) {
    const int source = rig.cameras[camera].source;
    return frames[source] || std::ranges::count(awaited, source) == 0;
  });
}

bool has_any(const Rig& rig, const RigOutput& output, const Frames& frames) {
  return std::ranges::any_of(output.cameras,
                             [&](int camera) { return frames[rig.cameras[camera].source].has_value(); });
}

void apply(const Rig& rig, const Calibration& calibration, std::vector<Pose>& poses) {
  if (const int camera = rig.find_camera(calibration.camera); camera >= 0)
    poses[camera] = pose_of(rig.cameras[camera], calibration);
}

std::vector<uint8_t> warp_once(const Rig& rig, const RigOutput& output, std::span<const Pose> poses,
                               const Frames& frames) {
  std::vector<FrameLayout> layouts;
  std::vector<FrameBuffer> buffers;
  for (const int index : output.cameras) {
    const RigCamera& camera = rig.cameras[index];
    const std::optional<Frame>& frame = frames[camera.source];
    layouts.push_back(frame ? frame->layout.tile(camera.region) : FrameLayout::packed(camera.model.size));
    buffers.push_back(frame ? frame->buffer : FrameBuffer{});
  }
  Map map;
  make_output_map(rig, output, poses, map);
  std::vector<uint8_t> tensor(output.format.frame_bytes());
  const std::unique_ptr<Backend> backend = make_backend("reference");
  backend->make_plan(map, layouts, output.format)->start(buffers, tensor);
  return tensor;
}

void view_recording(const RecordingOptions& options, const std::string& name, const std::string& out) {
  const std::unique_ptr<Recording> recording = open_recording(options);
  const Rig& rig = recording->rig();
  for (const std::string& warning : rig.warnings) log_warning("{}", warning);
  const std::vector<int> sources = recording->sources();
  const auto is_fed = [&](const RigOutput& output) {
    return std::ranges::count(sources, rig.cameras[output.cameras[0]].source) > 0;
  };
  const auto first_fed = std::ranges::find_if(rig.outputs, is_fed);
  RigOutput output = !name.empty()                    ? rig.outputs[rig.output_index(name)]
                     : first_fed != rig.outputs.end() ? *first_fed
                                                      : rig.outputs[0];
  output.history.clear();

  Frames frames(rig.sources.size());
  std::vector<Pose> poses = rig.poses();
  while (!has_all(rig, output, frames, sources)) {
    const std::optional<RecordedItem> item = recording->next();
    if (!item) break;
    if (const auto* calibration = std::get_if<Calibration>(&*item)) apply(rig, *calibration, poses);
    const auto* frame = std::get_if<RecordedFrame>(&*item);
    if (frame && !frame->warm_up && !frames[frame->source]) frames[frame->source] = frame->frame;
  }
  if (!has_any(rig, output, frames)) {
    refuse("there is no frame here for the output \"{}\"; check --start, or give one with --input {}=FILE", output.name,
           rig.sources[rig.cameras[output.cameras[0]].source].name);
  }
  write_sheet(out, rig, output, poses, frames, warp_once(rig, output, poses, frames));
}

// A copy of the newest frame, if one comes soon.
std::optional<Frame> copy_next(FrameSubscriber& subscriber, Size size) {
  const std::optional<Frame> frame = subscriber.next(Timeout(200));
  if (!frame || frame->layout.size != size) return std::nullopt;
  const DmaBufRead reading(frame->buffer.dma_buf_fd);
  Frame picture = Frame::owning({frame->buffer.bytes.begin(), frame->buffer.bytes.end()}, frame->layout);
  return frame->intact() ? std::optional(picture) : std::nullopt;
}

void view_bus(const Bus& bus, const std::string& name, double timeout_s, const std::string& out) {
  const int64_t deadline_ns = boottime_ns() + static_cast<int64_t>(timeout_s * kNsPerSecond);
  StatusSubscriber status(bus);
  if (!bus.has_daemon()) log_info("waiting for a daemon on {}", bus.directory().string());
  const RunningRig* running = status.wait_for_rig(Timeout(static_cast<int64_t>(timeout_s * 1000)));
  if (!running)
    throw std::runtime_error(fmt::format("no daemon on {}; start camwarpd, or view files with --config and --input",
                                         bus.directory().string()));
  const Rig rig = rig_of(*running);
  const RigOutput& output = rig.outputs[name.empty() ? 0 : rig.output_index(name)];

  TensorSubscriber tensors(bus, output.name);
  std::map<int, FrameSubscriber> cameras;
  for (const int camera : output.cameras) {
    const int source = rig.cameras[camera].source;
    if (!rig.sources[source].visionipc) cameras.try_emplace(source, bus, rig.sources[source].name);
  }
  if (cameras.empty()) log_info("VisionIPC frames are not on the bus, so the footprint is drawn on black");
  Frames frames(rig.sources.size());
  Tensor tensor;
  for (bool complete = false; !complete;) {
    if (boottime_ns() > deadline_ns) {
      throw std::runtime_error(fmt::format("no tensor \"{}\" with its frames within {:g} s; `camwarp status` says why",
                                           output.name, timeout_s));
    }
    for (auto& [source, subscriber] : cameras) {
      if (auto picture = copy_next(subscriber, rig.sources[source].size)) frames[source] = std::move(picture);
    }
    complete = tensors.receive(tensor, Timeout(200)) && std::ranges::all_of(output.cameras, [&](int index) {
                 const RigCamera& camera = rig.cameras[index];
                 return frames[camera.source] || !cameras.contains(camera.source) ||
                        std::ranges::count(tensor.info.missing_cameras, camera.name) > 0;
               });
  }
  if (tensor.info.run_id != running->run_id)
    throw std::runtime_error("the daemon changed its rig meanwhile; run this again");
  std::vector<Pose> poses = rig.poses();
  for (const Calibration& calibration : tensor.info.calibrations) apply(rig, calibration, poses);
  write_sheet(out, rig, output, poses, frames, tensor.bytes);
}

int run(int argc, char** argv) {
  std::string bus, name, out = "view.png";
  double timeout_s = 30;
  Flags flags("camwarp view", std::string(kSummary));
  InputFlags input(flags);
  flags.add("--bus", "DIR", &bus, "With no input, the running daemon's bus");
  flags.add("--timeout", "SECONDS", &timeout_s, "How long to wait on the bus (default 30)");
  flags.add("--output", "NAME", &name, "The output (default: the first)");
  flags.add("--out", "FILE", &out, "The PNG to write (default: view.png)");
  if (!flags.parse(argc, argv)) return 0;
  const RecordingOptions options = input.options();
  if (!out.ends_with(".png") && !out.ends_with(".PNG")) refuse("the picture is a PNG, so --out must end in .png");
  if (!(timeout_s > 0 && timeout_s < 1e6)) refuse("--timeout must be above 0 and below 1000000 seconds");

  if (options.path.empty() && options.inputs.empty()) {
    if (!options.config.empty() && bus.empty())
      refuse("--config needs frames: add --input CAMERA=FILE, or view a running daemon with --bus DIR");
    view_bus(Bus(bus), name, timeout_s, out);
  } else {
    if (!bus.empty()) refuse("give files or --bus, not both");
    view_recording(options, name, out);
  }
  fmt::print("{}\n", out);
  return 0;
}

const Command kCommand("view", kSummary, run);

}  // namespace
}  // namespace camwarp
