#pragma once

#include <gst/gst.h>

#include <memory>

#include "selfdrive/bridges/gstreamer/slots.h"

namespace camwarp {

// A pool of video buffers that lie in `slots`. It never makes upstream wait: when no slot is left, or the caps have
// outgrown them, its buffers are ordinary memory. The caller owns the reference.
GstBufferPool* new_slot_pool(std::shared_ptr<Slots> slots);

}  // namespace camwarp
