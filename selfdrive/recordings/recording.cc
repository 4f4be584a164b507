#include "selfdrive/recordings/recording.h"

#include "common/error.h"
#include "common/flags.h"
#include "selfdrive/recordings/cwlog/log_reader.h"
#include "selfdrive/recordings/recording_kinds.h"

namespace camwarp {
namespace {

std::unique_ptr<Recording> open_once(const RecordingOptions& options) {
  const Start start = Start::parse(options.start);
  if (!options.path.empty() && !is_log(options.path)) return open_route_recording(options);
  if (options.segment) refuse("--segment is for openpilot routes. Use --start, or name one segment file of a log.");
  auto recording = options.path.empty() ? open_file_recording(options) : open_log_recording(options);
  return start == Start{} ? std::move(recording) : from_start(std::move(recording), start);
}

}  // namespace

void RecordingOptions::add_flags(Flags& flags) {
  flags.add("LOG_OR_ROUTE", "", &path, "A camwarp log, or an openpilot route or segment");
  flags.add("--config", "RIG", &config, "The rig file or a ready-made rig's name; a log or route brings its own");
  flags.add("--input", "CAMERA=FILE", &inputs,
            "A video, image, raw .nv12 file, V4L2 device or URL; - for raw frames on standard input");
  flags.add("--scale", "", &scale, "Scale video of another size to the camera's");
  flags.add("--rate", "HZ", &rate_hz,
            "The frame rate of files that have no times (default: 20); in a replay, also the pace");
  flags.add("--segment", "N", &segment, "Only this segment of a route, with history from the one before");
  flags.add("--start", "N|Ts", &start, "Begin at the frame with index N, or T seconds in, as in 6.5s");
}

void RecordingOptions::check() const {
  if (path.empty() && inputs.empty()) {
    refuse("there is nothing to read. Name a log or a route, or give --config RIG --input CAMERA=FILE.");
  }
  if (!path.empty() && !inputs.empty()) {
    refuse("both {} and --input are given. Give a log or route, or else --input files.", path);
  }
  if (frames && *frames < 1) refuse("--frames is {}; it must be 1 or more", *frames);
  if (rate_hz && !(*rate_hz >= 1e-3 && *rate_hz <= 1e6)) {
    refuse("--rate is {}; it must be from 0.001 to 1000000 frames a second", *rate_hz);
  }
}

std::optional<Rig> given_rig(const RecordingOptions& options) {
  if (options.rig || options.config.empty()) return options.rig;
  return load_rig(options.config);
}

VideoOptions video_options(const Rig& rig, int source, const RecordingOptions& options) {
  const RigSource& stream = rig.sources[static_cast<size_t>(source)];
  const RigCamera& camera = rig.cameras[static_cast<size_t>(stream.cameras.front())];
  return {.camera = stream.name,
          .size = stream.size,
          .raw_format = stream.format,
          .color = camera.color,
          .chroma_siting = camera.model.chroma_siting,
          .scale = options.scale,
          .rate_hz = options.rate_hz};
}

std::unique_ptr<Recording> open_recording(const RecordingOptions& options) {
  options.check();
  auto recording = options.loop ? looped([options] { return open_once(options); }) : open_once(options);
  return options.frames ? first_frames(std::move(recording), *options.frames) : std::move(recording);
}

}  // namespace camwarp
