#include "common/error.h"
#include "common/files.h"
#include "common/flags.h"
#include "selfdrive/rig/rig.h"
#include "tools/cli/command.h"
#include "tools/cli/progress.h"
#include "tools/media/png.h"
#include "tools/media/scene.h"

namespace camwarp {
namespace {

constexpr std::string_view kSummary = "Render a road scene as one of a rig's cameras would see it";

int run(int argc, char** argv) {
  std::string config, name, out;
  int frames = 1;
  double rate_hz = 20;
  Flags flags("camwarp render", std::string(kSummary));
  flags.add("--config", "RIG", &config, "The rig file, or the name of a ready-made rig", Flags::Need::kRequired);
  flags.add("--camera", "NAME", &name, "The camera, or the source of several (default: the first)");
  flags.add("--frames", "N", &frames, "How many frames (default 1)");
  flags.add("--rate", "HZ", &rate_hz, "Frames for each second of the drive (default 20)");
  flags.add("--out", "FILE", &out, "A .nv12 file of packed frames, or a .png of one", Flags::Need::kRequired);
  if (!flags.parse(argc, argv)) return 0;
  const bool as_png = out.ends_with(".png");
  if (!as_png && !out.ends_with(".nv12")) refuse("--out must end in .nv12 or .png, and \"{}\" does not", out);
  if (frames < 1 || !(rate_hz >= 0.001)) refuse("--frames and --rate must be above 0");
  if (as_png && frames > 1) refuse("a .png holds one frame; write {} frames to a .nv12 file", frames);

  const Rig rig = load_rig(config);
  const RigSource& source = rig.sources[name.empty() ? 0 : rig.source_index(name)];
  if (!as_png && source.format != PixelFormat::kNv12) {
    refuse("the rig reads raw files of \"{}\" as {}, and this command writes NV12; remove its `format`", source.name,
           kPixelFormatNames[static_cast<size_t>(source.format)]);
  }
  std::vector<SceneCamera> cameras;
  for (const int camera : source.cameras) cameras.push_back({rig.cameras[camera].model, rig.cameras[camera].region});
  const SceneRenderer scene(source.size, cameras);
  if (as_png) {
    write_png(out, source.size, scene.rgb(0));
    return 0;
  }
  AtomicFile file(out);
  Progress progress;
  for (int frame = 0; frame < frames; ++frame) {
    file.append(scene.nv12(frame / rate_hz, rig.cameras[source.cameras.front()].color));
    progress.update({"frame", frame + 1, frames});
  }
  file.commit();
  return 0;
}

const Command kCommand("render", kSummary, run);

}  // namespace
}  // namespace camwarp
