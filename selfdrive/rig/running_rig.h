#pragma once

#include "msgs/messages.h"
#include "selfdrive/rig/rig.h"

// A rig as it goes over the bus and into logs.
namespace [[gnu::visibility("default")]] camwarp {

// The caller adds the run's id and streams.
RunningRig running_rig(const RigText& text);
RigText text_of(const RunningRig& running);
// The rig that a daemon has published. Its run_id is that of the tensors it made.
Rig rig_of(const RunningRig& running);

}  // namespace camwarp
