#include <fmt/ranges.h>

#include <cmath>
#include <functional>
#include <optional>
#include <vector>

#include "common/clock.h"
#include "common/error.h"
#include "common/files.h"
#include "common/flags.h"
#include "common/stop_signal.h"
#include "selfdrive/recordings/video/converter.h"
#include "selfdrive/recordings/video/file_recording.h"
#include "selfdrive/recordings/video/raw_video.h"
#include "tools/cli/command.h"
#include "tools/cli/progress.h"
#include "tools/media/png.h"
#include "tools/media/scene.h"
#include "tools/media/video_writer.h"

namespace camwarp {
namespace {

constexpr std::string_view kSummary = "Render a road scene as one of a rig's cameras would see it";

struct Drive {
  SceneRenderer scene;
  int frames;
  double rate_hz;

  // Until `take` says false.
  void play(const std::function<bool(const Frame& rgb)>& take) const {
    Progress progress;
    for (int frame = 0; frame < frames; ++frame) {
      Frame rgb = scene.frame(frame / rate_hz);
      rgb.info.capture_ns = std::llround(frame / rate_hz * kNsPerSecond);
      if (stop_signalled()) throw std::runtime_error("interrupted; nothing was written");
      if (!take(rgb)) break;
      progress.update({"frame", frame + 1, frames});
    }
  }
};

void write_raw(const Drive& drive, const std::string& out, PixelFormat format, const VideoOptions& camera) {
  const FrameLayout layout = raw_layout(camera.size, format, camera.stride);
  std::vector<uint8_t> bytes(raw_frame_bytes(layout));
  Converter converter(camera.chroma_siting);
  AtomicFile file(out);
  drive.play([&](const Frame& rgb) {
    const Frame frame = converter.convert(rgb, camera.color, camera.size, format, camera.color);
    copy_frame(frame.layout, frame.buffer.bytes, layout, bytes);
    file.append(bytes);
    return true;
  });
  file.commit();
}

void write_video(const Drive& drive, const std::string& out) {
  VideoWriter video(out, std::llround(kNsPerSecond / drive.rate_hz));
  drive.play([&](const Frame& rgb) { return video.write(rgb, rgb.info.capture_ns); });
  video.commit();
}

int run(int argc, char** argv) {
  std::string config, name, out;
  int frames = 1;
  double rate_hz = kDefaultRateHz;
  Flags flags("camwarp render", std::string(kSummary));
  flags.add("--config", "RIG", &config, "The rig file, or the name of a ready-made rig", Flags::Need::kRequired);
  flags.add("--camera", "NAME", &name, "The camera, or the source of several (default: the first)");
  flags.add("--frames", "N", &frames, "How many frames (default 1)").at_least(1);
  flags.add("--rate", "HZ", &rate_hz, "Frames for each second of the drive (default 20)")
      .within(kLowestRateHz, kHighestRateHz);
  flags.add("--out", "FILE", &out, "Raw frames, as in .nv12 or .uyvy; a .mp4, .mov or .mkv; or a .png of one frame",
            Flags::Need::kRequired);
  if (!flags.parse(argc, argv)) return 0;

  const Rig rig = load_rig(config);
  refuse_to_replace(out, rig_files(config, rig));
  const int source = name.empty() ? 0 : rig.source_index(name);
  const VideoOptions camera = video_options(rig, source, {});
  const std::optional<PixelFormat> format = out == "-" ? std::nullopt : raw_format_of(out, camera);
  if (!format && !is_png_name(out) && !is_video_name(out)) {
    refuse("--out must end in .png, .mp4, .mov, .mkv or .{}", fmt::join(kPixelFormatNames, ", ."));
  }
  if (is_png_name(out) && frames > 1) {
    refuse("a .png holds one frame; write {} frames to a .{} file", frames, name_of(camera.format));
  }
  if (is_video_name(out) && (camera.size.width % 2 != 0 || camera.size.height % 2 != 0)) {
    refuse("video needs an even width and height; write raw frames to a .{} file", name_of(camera.format));
  }

  catch_stop_signals();
  std::vector<SceneCamera> cameras;
  for (const int each : rig.sources[source].cameras)
    cameras.push_back({rig.cameras[each].model, rig.cameras[each].region});
  const Drive drive = {SceneRenderer(camera.size, cameras), frames, rate_hz};
  if (format) {
    write_raw(drive, out, *format, camera);
  } else if (is_video_name(out)) {
    write_video(drive, out);
  } else {
    write_png(out, camera.size, drive.scene.frame(0).buffer.bytes);
  }
  return 0;
}

const Command kCommand("render", kSummary, run);

}  // namespace
}  // namespace camwarp
