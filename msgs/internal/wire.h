#pragma once

// Whole messages to and from bytes, so that the rest of the bus needs no Cap'n Proto.

#include <span>
#include <vector>

#include "common/frame_layout.h"
#include "msgs/messages.h"

namespace camwarp {

inline constexpr size_t kMaxInlineBytes = size_t{128} << 20;
inline constexpr size_t kMaxMessageBytes = kMaxInlineBytes + (size_t{1} << 20);
inline constexpr uint32_t kRingVersion = 1;

// wire::Message. Only the member that `kind` names is meaningful; the others keep their storage for later.
struct Message {
  enum class Kind { kUnknown, kFrame, kTensor, kEndOfStream, kPromise, kCalibration, kStatus, kRig };
  struct Frame {
    FrameInfo info;  // The producer's own fields.
    FrameLayout layout;
    std::vector<Calibration> calibrations;
  };

  Kind kind = Kind::kUnknown;
  uint64_t stream_id = 0;
  uint64_t sequence = 0;
  int64_t publish_ns = 0;
  bool lossless = false;
  uint32_t slot = 0;
  std::span<const uint8_t> data;

  Frame frame;
  int64_t nothing_before_ns = 0;
  TensorInfo tensor;
  Calibration calibration;
  Status status;
  RunningRig rig;

  // How much of its slot or data a frame or tensor takes.
  size_t payload_bytes() const { return kind == Kind::kFrame ? frame.layout.end() : tensor.byte_count(); }
};

struct RingDescription {
  uint32_t version = kRingVersion;
  uint64_t id = 0;
  uint32_t slot_count = 0;
  uint64_t slot_bytes = 0;
};

struct Acknowledgement {
  uint64_t reader_id = 0;
  uint64_t stream_id = 0;
  uint64_t sequence = 0;
  bool saw_end = false;
};

struct KeptCalibration {
  Calibration in_use;
  Calibration last_seen;

  bool operator==(const KeptCalibration&) const = default;
};

// Cap'n Proto needs aligned words, and ZeroMQ's buffers are not aligned.
using Words = std::vector<uint64_t>;

// Each returns bytes that lie in `scratch`, which grows as needed and is best kept for the next call.
std::span<const uint8_t> serialize(const Message& message, Words& scratch);
std::span<const uint8_t> serialize(const RingDescription& ring, Words& scratch);
std::span<const uint8_t> serialize(const Acknowledgement& acknowledgement, Words& scratch);
std::span<const uint8_t> serialize(const KeptCalibration& kept, Words& scratch);

// Each throws InputError for anything malformed. `message.data` lies in `scratch`.
void parse(std::span<const uint8_t> bytes, Words& scratch, Message& message);
void parse(std::span<const uint8_t> bytes, Words& scratch, RingDescription& ring);
void parse(std::span<const uint8_t> bytes, Words& scratch, Acknowledgement& acknowledgement);
void parse(std::span<const uint8_t> bytes, Words& scratch, KeptCalibration& kept);

// Throws InputError unless the camera has a proper name and the pose is finite.
void check(const Calibration& calibration);

}  // namespace camwarp
