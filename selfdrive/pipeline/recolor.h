#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/frame.h"
#include "selfdrive/rig/rig.h"
#include "transforms/color.h"

namespace camwarp {

// Brings frames that state their colours into those that the rig gives their source. Once running it allocates nothing.
class Recolorer {
 public:
  // Leaves a layout that states none. True if that took a copy, which is worthless unless the original is still intact.
  bool apply(Frame& frame, const Rig& rig, int source);

 private:
  std::vector<std::shared_ptr<std::vector<uint8_t>>> copies_;
};

// The same, for one frame.
Frame in_rig_colors(Frame frame, const Rig& rig, int source);

}  // namespace camwarp
