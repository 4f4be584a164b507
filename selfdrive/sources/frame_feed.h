#pragma once

#include <optional>
#include <span>

#include "selfdrive/pipeline/types.h"

namespace camwarp {

// Where one of the rig's sources gets its frames. No method waits.
class FrameFeed {
 public:
  virtual ~FrameFeed() = default;

  // next() is called when this is readable, or at that time.
  virtual int fd() const { return -1; }
  virtual int64_t due_ns() const { return kNever; }
  virtual std::optional<Frame> next(int64_t now_ns) = 0;

  // These are as in FrameSubscriber.
  virtual std::span<const Calibration> new_calibrations() const { return {}; }
  virtual std::optional<FramePromise> take_promise() { return std::nullopt; }
  virtual void acknowledge(const FrameInfo& /*frame*/) {}
  virtual bool ended() const { return false; }
  virtual bool has_publisher() const = 0;
  virtual bool has_new_publisher() const { return false; }
  virtual const StreamCounts& counts() const = 0;
};

}  // namespace camwarp
