#include "selfdrive/rig/running_rig.h"

namespace camwarp {

RunningRig running_rig(const RigText& text) {
  RunningRig running = {.file = {text.name, text.yaml}, .defaults = text.edition};
  for (const auto& [name, content] : text.files) running.calibration_files.push_back({name, content});
  return running;
}

RigText text_of(const RunningRig& running) {
  RigText text = {.name = running.file.name, .yaml = running.file.content, .edition = running.defaults};
  for (const NamedFile& file : running.calibration_files) text.files[file.name] = file.content;
  return text;
}

Rig rig_of(const RunningRig& running) { return parse_rig(text_of(running)); }

}  // namespace camwarp
