#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/fd.h"
#include "common/frame_buffer.h"
#include "common/frame_layout.h"
#include "common/mapping.h"
#include "selfdrive/rig/rig.h"

namespace camwarp::openpilot {

// The buffers of one stream of one run of a VisionIPC server, mapped read-only.
struct VisionBuffers {
  struct Buffer {
    Mapping mapping;
    size_t frame_bytes = 0;
    FrameLayout layout;
    UniqueFd dma_buf;  // None for ordinary shared memory.
    uint64_t id = new_buffer_id();

    // The frame id that the server writes behind the pixels.
    uint64_t trailer() const;
  };

  uint64_t server_id = 0;
  std::vector<Buffer> buffers;
};

// VisionIPC's handshake, without ever waiting. Both methods throw InputError with the cause.
class VisionRequest {
 public:
  explicit VisionRequest(const VisionIpcSource& source);

  // Nothing until the server has answered.
  std::optional<VisionBuffers> take_answer();

 private:
  VisionStream stream_;
  UniqueFd socket_;
};

}  // namespace camwarp::openpilot
