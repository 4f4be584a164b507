#pragma once

// What the bus carries, as plain structs. Capture times are on the producer's clock; publish times are boottime_ns().

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "common/dtype.h"
#include "common/frame.h"

namespace [[gnu::visibility("default")]] camwarp {

inline constexpr int64_t kAtOnce = std::numeric_limits<int64_t>::min();

// A camera's pose, in place of the rig's.
struct Calibration {
  std::string camera;
  // Publishers choose one where this is 0. In a tensor or a status, 0 says that none has come yet.
  uint64_t id = 0;
  // vehicle_from_body = Rz(yaw) Ry(pitch) Rx(roll), as the rig's `rpy_deg`.
  std::array<double, 3> rpy_rad{};
  // Without it, the daemon keeps the camera's last position. In a tensor or a log, none stands for the rig's.
  std::optional<std::array<double, 3>> position_m;
  // Holds for frames captured at or after this time.
  int64_t from_capture_ns = kAtOnce;
  int64_t publish_ns = 0;
  // RigCamera::fingerprint() of the entry that it was measured on; a daemon whose entry differs sets it aside. Where
  // this is 0, the publisher takes the running daemon's, or else the first daemon to see it takes it as its own.
  uint64_t fingerprint = 0;

  bool operator==(const Calibration&) const = default;
};

// A frame that went into a tensor.
struct TensorSource {
  std::string camera;
  int history = 0;  // 0 for the newest frame, -4 for four frames earlier. Entries still zero have no source.
  uint64_t stream_id = 0;
  uint64_t sequence = 0;
  uint64_t frame_id = 0;
  int64_t capture_ns = 0;
  int64_t publish_ns = 0;
  uint64_t calibration_id = 0;  // What this frame was warped with; 0: the rig's pose.
  int64_t end_ns = 0;           // As in FrameInfo.
  bool frozen = false;          // Likewise.

  bool operator==(const TensorSource&) const = default;
};

struct TensorInfo {
  std::string output;
  std::vector<int64_t> shape;
  DType dtype = DType::kUint8;
  std::string layout;   // As in the rig: "yuv6", "rgb_chw"...
  uint64_t run_id = 0;  // Of the RunningRig that made it.
  std::string set;      // Empty outside a set.
  uint64_t set_number = 0;
  int64_t skew_ns = 0;  // From the earliest to the latest capture time of the paired frames.
  std::vector<TensorSource> sources;
  std::vector<std::string> missing_cameras;
  // Each camera that is missing from any history entry, whose pose still shapes the seams. These have only `camera`,
  // `history` and `calibration_id`.
  std::vector<TensorSource> missing_sources;
  // One for each camera of the output: what its newest frame was warped with.
  std::vector<Calibration> calibrations;

  // Set by the bus, as in FrameInfo:
  uint64_t stream_id = 0;
  uint64_t sequence = 0;
  int64_t publish_ns = 0;
  bool lossless = false;

  // Whether any of its pictures is from a camera that had frozen.
  bool frozen() const {
    for (const TensorSource& source : sources) {
      if (source.frozen) return true;
    }
    return false;
  }
  size_t byte_count() const {
    size_t count = element_bytes(dtype);
    for (const int64_t extent : shape) count *= static_cast<size_t>(extent);
    return count;
  }
  bool operator==(const TensorInfo&) const = default;
};

struct Count {
  std::string reason;
  uint64_t count = 0;

  bool operator==(const Count&) const = default;
};

struct CameraStatus {
  std::string name;
  std::string state;    // One word, such as "waiting", "running", "stalled" or "ended".
  std::string problem;  // Why it is unhealthy now; empty if it is not.
  int width = 0;
  int height = 0;
  uint64_t frames = 0;
  uint64_t restarts = 0;
  double rate_hz = 0;
  int64_t age_ns = -1;  // Of the last frame; -1 before the first.
  int64_t skew_ns = 0;
  std::vector<Count> drops;
  std::string calibration_state;  // One word, such as "rig", "saved" or "live".
  Calibration calibration;        // In use.
  int64_t lag_ns = 0;             // How old its last frame already was when it was published.
  std::vector<Count> frame_ids;   // How many were "skipped", how often one "repeated", how often they "wrapped".

  bool operator==(const CameraStatus&) const = default;
};

struct OutputStatus {
  std::string name;
  std::string problem;
  uint64_t tensors = 0;
  double rate_hz = 0;
  int64_t age_ns = -1;
  // From frame published to tensor published.
  int64_t latency_p50_ns = 0;
  int64_t latency_p99_ns = 0;
  int64_t latency_max_ns = 0;

  bool operator==(const OutputStatus&) const = default;
};

struct Status {
  uint64_t run_id = 0;
  int pid = 0;
  std::string version;
  int64_t publish_ns = 0;  // Set by the bus.
  int64_t uptime_ns = 0;
  std::string backend;
  std::string backend_note;           // Why this one.
  std::vector<std::string> problems;  // Of the daemon as a whole. These make it unhealthy.
  std::vector<std::string> warnings;  // These do not.
  std::vector<Count> rejected;        // Input that belongs to no camera, such as malformed calibrations.
  std::vector<CameraStatus> cameras;
  std::vector<OutputStatus> outputs;

  // No problem in the daemon, a camera or an output.
  bool healthy() const;
  bool operator==(const Status&) const = default;
};

struct NamedFile {
  std::string name;
  std::string content;

  bool operator==(const NamedFile&) const = default;
};

// All it takes to build the daemon's pipeline again somewhere else.
struct RunningRig {
  uint64_t run_id = 0;  // From random_id(); a new one at each start and reload.
  NamedFile file;
  std::vector<NamedFile> calibration_files;  // Named as the rig names them.
  std::vector<std::string> frame_streams;    // That the daemon reads from the bus.
  std::vector<std::string> tensor_streams;   // That it publishes: outputs and stacks.
  uint32_t defaults = 0;  // Which edition of the rig file's defaults it was read with, as in RigText.

  bool operator==(const RunningRig&) const = default;
};

}  // namespace camwarp
