// Rig files. Anything but a rig or an InputError is a fault, and so is a small output whose map cannot be made.

#include "common/error.h"
#include "selfdrive/rig/rig.h"
#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace camwarp;
  try {
    const Rig rig = parse_rig({.name = "rig.yaml", .yaml = std::string(as_text(data, size))});
    for (const RigCamera& camera : rig.cameras) require(camera.model.size.area() > 0);
    for (const RigOutput& output : rig.outputs) {
      require(output.tensor_bytes() > 0 && !output.cameras.empty());
      if (output.format.size.area() > 256 || &output != &rig.outputs.front()) continue;
      Map map;
      make_output_map(rig, output, {}, map);
    }
  } catch (const InputError&) {
  }
  return 0;
}
