#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "msgs/tensors.h"
#include "selfdrive/recordings/problems.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

// How far a job has got.
struct Headway {
  std::string_view unit;  // "frame" or "tensor"
  int64_t done = 0;
  std::optional<int64_t> expected;
};
// Called often. What it throws ends the job.
using OnHeadway = std::function<void(const Headway&)>;

// Frames of one source that went into no tensor, for one reason.
struct DroppedFrames {
  std::string source;
  std::string_view reason;
  uint64_t count = 0;
  uint64_t of_frames = 0;
};

// Tensors from a recording: made from its frames, or as a log holds them. play/open.h opens one.
class TensorReader {
 public:
  virtual ~TensorReader() = default;

  // The next tensor of any output, stack or side tensor. Reuses the storage that `tensor` had. False at the end, and
  // soon after a stop is requested.
  [[nodiscard]] virtual bool next(Tensor& tensor) = 0;

  // The rig that made the latest tensor; before any, the first rig. Valid until next() is called.
  virtual const Rig& rig() const = 0;
  virtual bool rig_may_change() const = 0;
  // As Recording::files().
  virtual std::vector<std::filesystem::path> files() const = 0;
  virtual const Problems& problems() const = 0;
  virtual Headway headway() const = 0;
  // So far, with the warm-up.
  virtual std::vector<DroppedFrames> dropped() const { return {}; }
  // The likely reason why an output has had no tensor, as words that follow a colon. May be empty.
  virtual std::string why_none() const = 0;
};

}  // namespace camwarp
