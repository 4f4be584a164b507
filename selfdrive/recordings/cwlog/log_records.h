#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "common/frame_layout.h"
#include "msgs/messages.h"
#include "selfdrive/recordings/summary.h"

namespace camwarp {

// Where a record's compressed bytes are.
struct LogBlob {
  size_t segment = 0;  // Among those that the reader has.
  uint64_t offset = 0;
  uint64_t stored_bytes = 0;
};

// The sequence number of a frame from VisionIPC. Each reader numbers those for itself, so a tensor's source is matched
// to one by its id and capture time.
inline constexpr uint64_t kNotFromBus = 0;

struct LoggedFrame {
  std::string source;
  FrameInfo info;
  FrameLayout layout;
  LogBlob blob;
};

struct LoggedTensor {
  TensorInfo info;
  uint64_t hash = 0;
  LogBlob blob;
};

using LogRecord = std::variant<RunningRig, Calibration, LoggedFrame, LoggedTensor, LogGap>;

// Null for a record that has no bytes.
const LogBlob* blob_of(const LogRecord& record);
LogBlob* blob_of(LogRecord& record);

// Counts `record` into `gaps`, which keeps one entry for each stream and reason. A gap keeps its own reason; a rig or
// a calibration counts for nothing.
void count_as_lost(const LogRecord& record, const std::string& reason, std::vector<LogGap>& gaps);

}  // namespace camwarp
