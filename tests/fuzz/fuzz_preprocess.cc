// Models' configs. Anything but an InputError or a placement within the limits is a fault.

#include "common/error.h"
#include "selfdrive/rig/preprocess.h"
#include "tests/fuzz/input.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace camwarp;
  try {
    const Node config = Node::from_yaml("config.json", as_text(data, size));
    for (const Size camera_size : {Size{640, 480}, Size{2, kMaxSidePx}}) {
      const Preprocess model = read_preprocess(config, {.camera_size = camera_size});
      for (const Size part : {model.size, model.image.size}) {
        require(std::min(part.width, part.height) >= 1 && std::max(part.width, part.height) <= kMaxSidePx);
      }
    }
  } catch (const InputError&) {
  }
  return 0;
}
