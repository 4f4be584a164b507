#include "selfdrive/recordings/recording.h"

#include "common/error.h"

namespace camwarp {

void RecordingOptions::check() const {
  if (path.empty() && inputs.empty() && !open) {
    refuse("there is nothing to read. Name a log or a route, or give --config RIG --input CAMERA=FILE.");
  }
  if (!path.empty() && !inputs.empty()) {
    refuse("both {} and --input are given. Give a log or route, or else --input files.", path);
  }
  for (const Input& input : inputs) {
    if (input.files.empty() || input.files.front().empty()) refuse("--input {}= names no file", input.camera);
  }
  if (frames && *frames < 1) refuse("the limit on frames is {}; it must be 1 or more", *frames);
  if (rate_hz && !(*rate_hz >= kLowestRateHz && *rate_hz <= kHighestRateHz)) {
    refuse("the rate is {}; it must be from {} to {} frames a second", *rate_hz, kLowestRateHz, kHighestRateHz);
  }
  if (start.frame < 0 || start.time_ns < 0) refuse("the start lies before the beginning; it must be 0 or more");
}

std::optional<Rig> RecordingOptions::given_rig() const {
  if (rig || config.empty()) return rig;
  return load_rig(config);
}

bool play(Recording& recording, RecordingSink& sink) {
  while (!sink.has_enough()) {
    const std::optional<RecordedItem> item = recording.next();
    if (!item) return false;
    std::visit([&](const auto& content) { sink.take(content); }, *item);
  }
  return true;
}

std::vector<std::filesystem::path> rig_files(const std::string& config, const Rig& rig) {
  if (config.empty()) return {};
  std::vector<std::filesystem::path> files = {config};
  for (const auto& [name, content] : rig.text.files) files.push_back(files.front().parent_path() / name);
  return files;
}

}  // namespace camwarp
