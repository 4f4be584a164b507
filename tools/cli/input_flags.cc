#include "tools/cli/input_flags.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>

#include "common/clock.h"
#include "common/error.h"

namespace camwarp {
namespace {

template <typename Number>
std::optional<Number> not_negative(std::string_view text) {
  Number value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && stop == text.data() + text.size() && value >= 0 ? std::optional(value) : std::nullopt;
}

Start parse_start(std::string_view text) {
  if (text.empty()) return {};
  if (const auto frame = not_negative<int64_t>(text)) return {.frame = *frame};
  if (const auto seconds = not_negative<double>(text.substr(0, text.size() - 1));
      text.ends_with('s') && seconds && *seconds < 1e9) {
    return {.time_ns = std::llround(*seconds * kNsPerSecond)};
  }
  refuse("--start {} is neither a frame's index, such as 120, nor seconds, such as 6.5s", text);
}

// "CAMERA=VALUE" or a bare value, which may be a URL or a path with an equals sign of its own.
std::pair<std::string, std::string> split_camera(const std::string& word) {
  const size_t equals = word.find('=');
  std::error_code error;
  if (equals == std::string::npos || word.find_first_of("/:.") < equals || std::filesystem::exists(word, error)) {
    return {"", word};
  }
  return {word.substr(0, equals), word.substr(equals + 1)};
}

}  // namespace

InputFlags::InputFlags(Flags& flags) {
  flags.add("LOG_OR_ROUTE", "", &options_.path, "A camwarp log, or an openpilot route or segment");
  flags.add("--config", "RIG", &options_.config,
            "The rig file or a ready-made rig's name; a log or route brings its own");
  const Flag input = flags.add("--input", "CAMERA=FILE", &inputs_,
                               "A video, images, a folder or glob of them, a raw file such as .nv12, a V4L2 device or "
                               "a URL; - for raw frames on standard input");
  flags.add("--track", "CAMERA=N", &tracks_, "Which of a file's video tracks to read, from 0").needs(input);
  flags.add("--scale", "", &options_.scale, "Scale video of another size to the camera's");
  flags
      .add("--rate", "HZ", &options_.rate_hz,
           "The frame rate of files that have no times (default: 20); in a replay, also the pace")
      .within(kLowestRateHz, kHighestRateHz);
  flags.add("--segment", "N", &options_.segment, "Only this segment of a route, with history from the one before");
  flags.add("--start", "N|Ts", &start_, "Begin at the frame with index N, or T seconds in, as in 6.5s");
}

RecordingOptions InputFlags::options() const {
  RecordingOptions options = options_;
  options.start = parse_start(start_);
  for (const std::string& word : inputs_) {
    auto [camera, file] = split_camera(word);
    // Bare names go with the one before them, as a shell's expansion of `road= *.jpg` leaves them.
    if (!camera.empty() || options.inputs.empty()) options.inputs.push_back({std::move(camera)});
    if (!file.empty()) options.inputs.back().files.push_back(std::move(file));
  }
  for (const std::string& word : tracks_) {
    const auto [camera, number] = split_camera(word);
    const bool is_lone = options.inputs.size() == 1 && (camera.empty() || options.inputs.front().camera.empty());
    const auto input = is_lone ? options.inputs.begin() : std::ranges::find(options.inputs, camera, &Input::camera);
    if (input == options.inputs.end() || !not_negative<int>(number)) {
      refuse("--track {} must name the camera of an --input and a number from 0, as in {}=1", word,
             options.inputs.front().camera.empty() ? "CAMERA" : options.inputs.front().camera);
    }
    input->track = not_negative<int>(number);
    if (input->camera.empty()) input->camera = camera;
  }
  return options;
}

}  // namespace camwarp
