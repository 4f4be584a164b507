#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/frame.h"
#include "msgs/messages.h"
#include "msgs/stream.h"
#include "selfdrive/rig/rig.h"

namespace [[gnu::visibility("default")]] camwarp {

inline constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

enum class Drop : uint8_t {
  kSuperseded,  // A newer frame was there.
  kStale,       // Older than max_age_ms, counting from its capture.
  kTorn,        // Overwritten before the warp had ended.
  kIncomplete,  // Its producer marked it as damaged.
  kUnpaired,    // No partner within the tolerance.
  kRepeated,    // Of the same capture time as the frame before.
  kWrongSize,   // Not of the rig's size.
  kNoPlan,      // The plan for its layout was not ready.
};
inline constexpr std::array<std::string_view, 8> kDropNames = {"superseded", "stale",    "torn",       "incomplete",
                                                               "unpaired",   "repeated", "wrong_size", "no_plan"};

struct SourceStats {
  uint64_t frames = 0;  // Pushed, whether used or not.
  uint64_t restarts = 0;
  // By Drop. A frame counts once for a reason, however many outputs missed it.
  std::array<uint64_t, kDropNames.size()> drops{};
  // The latest distance in capture time to its partners, also where that was too far to pair them.
  int64_t skew_ns = 0;
  // Frame ids that the producer left out, how often it gave one twice, and how often its counter overflowed.
  uint64_t ids_skipped = 0;
  uint64_t ids_repeated = 0;
  uint64_t ids_wrapped = 0;
  uint64_t recolored = 0;  // Frames that stated other colours than the rig does, and were converted.
  // Of the latest frame:
  FrameInfo last;
  Size size;
  int64_t lag_ns = 0;  // How old it already was when it was published; negative if it claims to be from the future.

  uint64_t dropped(Drop reason) const { return drops[static_cast<size_t>(reason)]; }
};

// What to add to a time on another of this host's clocks, to have it on the clock of the publish times.
struct ClockOffsets {
  int64_t monotonic_ns = 0;
  int64_t realtime_ns = 0;
};

// The rig's outputs in their order, then its stacks: name, shape, type, layout and set of each. A tensor's index is
// its place here.
std::vector<TensorInfo> describe_tensors(const Rig& rig);
// Indices into Rig::outputs: those of a stack, or the one of that name. Throws InputError for an unknown name.
std::vector<int> outputs_in_tensor(const Rig& rig, std::string_view tensor);

// Where tensors go. It is called only from within the pipeline's own methods, on their thread.
class TensorSink {
 public:
  virtual ~TensorSink() = default;

  // The memory to make the next tensor in, TensorInfo::byte_count() long. It must stay valid and readable until
  // publish(). A spoilt tensor is not published: begin() is then called again.
  virtual std::span<uint8_t> begin(int tensor) = 0;
  // The tensors of a set are all made before the first is published. `info` is reused for the next one.
  virtual void publish(int tensor, TensorInfo& info) = 0;

  // Asked of a stack and its members. One that nobody wants is not made, and pass_over() stands in for publish().
  virtual bool is_wanted(int /*tensor*/) { return true; }
  virtual void pass_over(int /*tensor*/, const TensorInfo& /*info*/) {}

  // How many of an output's published tensors stay readable beside the one that is begun.
  virtual int kept_count() const { return 0; }
  // The one published `age` tensors ago, from 1; empty if it is gone.
  virtual std::span<const uint8_t> earlier(int /*tensor*/, int /*age*/) const { return {}; }

  // Lossless frames wait in the pipeline until every tensor that they make has room.
  virtual bool has_room(int /*tensor*/) { return true; }
  // Asked after a live warp, before history or publishing: whether the clock has passed the frames' age limit.
  virtual bool is_past(int64_t /*deadline_ns*/) { return false; }
  // A calibration has taken over; no tensor has named it yet.
  virtual void on_calibration(const Calibration& /*calibration*/) {}
};

// The pose that `calibration` gives a camera: the rig's own if its id is 0. Every user of a calibration goes through
// here, so all get the same bits.
Pose pose_of(const RigCamera& camera, const Calibration& calibration);
// The calibrations that stand for a pose, and for openpilot's rpyCalib. Their ids are left 0.
Calibration calibration_of(std::string_view camera, const Pose& pose);
Calibration openpilot_calibration(std::string_view camera, const std::array<double, 3>& rpy_rad);

}  // namespace camwarp
