#include "msgs/internal/wire.h"

#include <capnp/serialize.h>

#include <algorithm>
#include <cstring>

#include "common/error.h"
#include "msgs/codec.h"

namespace camwarp {
namespace {

using Kind = Message::Kind;

// Builds in the caller's memory, behind one word that is left for the segment table.
class ScratchBuilder final : public capnp::MessageBuilder {
 public:
  struct TooSmall {};

  explicit ScratchBuilder(std::span<uint64_t> words) : words_(words) { std::ranges::fill(words, 0); }

  kj::ArrayPtr<capnp::word> allocateSegment(unsigned /*minimum_words*/) override {
    if (std::exchange(taken_, true)) throw TooSmall{};
    return {reinterpret_cast<capnp::word*>(words_.data()) + 1, words_.size() - 1};
  }

  std::span<const uint8_t> finish() {
    const size_t count = getSegmentsForOutput()[0].size();
    words_[0] = uint64_t{count} << 32;  // Little-endian: one segment (counted from 0), of this length.
    return {reinterpret_cast<const uint8_t*>(words_.data()), (count + 1) * sizeof(uint64_t)};
  }

 private:
  std::span<uint64_t> words_;
  bool taken_ = false;
};

template <typename Root, typename Fill>
std::span<const uint8_t> build(Words& scratch, size_t data_bytes, Fill fill) {
  for (size_t words = std::max(scratch.size(), data_bytes / sizeof(uint64_t) + 256);; words += words / 2) {
    scratch.resize(words);
    try {
      ScratchBuilder builder(scratch);
      fill(builder.initRoot<Root>());
      return builder.finish();
    } catch (const ScratchBuilder::TooSmall&) {
      continue;
    }
  }
}

template <typename Root, typename Use>
void read(std::span<const uint8_t> bytes, Words& scratch, Use use) {
  const size_t words = bytes.size() / sizeof(uint64_t);
  if (words < 2 || bytes.size() % sizeof(uint64_t) != 0 || bytes.size() > kMaxMessageBytes) {
    refuse("a message of {} bytes is not Cap'n Proto", bytes.size());
  }
  if (scratch.size() < words) scratch.resize(words);
  std::memcpy(scratch.data(), bytes.data(), bytes.size());
  try {
    // We read each part once, so a message that takes much more has pointers that share a target, to multiply work.
    capnp::FlatArrayMessageReader reader({reinterpret_cast<const capnp::word*>(scratch.data()), words},
                                         {.traversalLimitInWords = 2 * words + 64, .nestingLimit = 16});
    use(reader.getRoot<Root>());
  } catch (const kj::Exception& error) {
    const std::string_view description = error.getDescription().cStr();
    const size_t condition_end = description.find("; ");
    refuse("a message is not valid Cap'n Proto: {:.120}",
           condition_end == std::string_view::npos ? description : description.substr(condition_end + 2));
  }
}

void encode_frame(const Message::Frame& frame, wire::Frame::Builder out) {
  encode(frame.info, out);
  encode(frame.layout, out.initLayout());
  auto calibrations = out.initCalibrations(frame.calibrations.size());
  for (unsigned i = 0; i < calibrations.size(); ++i) encode(frame.calibrations[i], calibrations[i]);
}

void decode_pose(wire::Calibration::Reader in, Calibration& calibration, bool in_frame) {
  decode(in, calibration);
  check(calibration);
  // An id that was only forgotten must not pass for a return to the rig's pose.
  const bool is_rig_pose = in_frame && calibration.rpy_rad == std::array<double, 3>{} && !calibration.position_m;
  if (calibration.id == 0 && !is_rig_pose && !in.getReset())
    refuse("the calibration for camera \"{:.80}\" has no id", calibration.camera);
}

void decode_frame(wire::Frame::Reader in, Message::Frame& frame) {
  decode(in, frame.info);
  decode(in.getLayout(), frame.layout);
  const auto calibrations = in.getCalibrations();
  if (calibrations.size() > kMaxCameras) {
    refuse("a frame has {} calibrations, past the limit of {} cameras", calibrations.size(), kMaxCameras);
  }
  frame.calibrations.resize(calibrations.size());
  for (unsigned i = 0; i < calibrations.size(); ++i)
    decode_pose(calibrations[i], frame.calibrations[i], /*in_frame=*/true);
}

Kind decode_body(wire::Message::Reader in, Message& message) {
  switch (in.which()) {
    case wire::Message::FRAME:
      decode_frame(in.getFrame(), message.frame);
      return Kind::kFrame;
    case wire::Message::TENSOR:
      decode(in.getTensor(), message.tensor);
      return Kind::kTensor;
    case wire::Message::END_OF_STREAM:
      return Kind::kEndOfStream;
    case wire::Message::NOTHING_BEFORE_NS:
      message.nothing_before_ns = in.getNothingBeforeNs();
      return Kind::kPromise;
    case wire::Message::CALIBRATION:
      decode_pose(in.getCalibration(), message.calibration, /*in_frame=*/false);
      return Kind::kCalibration;
    case wire::Message::STATUS:
      decode(in.getStatus(), message.status);
      return Kind::kStatus;
    case wire::Message::RIG:
      decode(in.getRig(), message.rig);
      return Kind::kRig;
    case wire::Message::UNKNOWN:
      refuse("a message is empty");
  }
  return Kind::kUnknown;  // From a later version.
}

}  // namespace

std::span<const uint8_t> serialize(const Message& message, Words& scratch) {
  return build<wire::Message>(scratch, message.data.size(), [&](wire::Message::Builder out) {
    out.setStreamId(message.stream_id);
    out.setSequence(message.sequence);
    out.setPublishNs(message.publish_ns);
    out.setLossless(message.lossless);
    out.setSlot(message.slot);
    if (message.kind == Kind::kFrame) encode_frame(message.frame, out.initFrame());
    if (message.kind == Kind::kTensor) encode(message.tensor, out.initTensor());
    if (message.kind == Kind::kEndOfStream) out.setEndOfStream();
    if (message.kind == Kind::kPromise) out.setNothingBeforeNs(message.nothing_before_ns);
    if (message.kind == Kind::kCalibration) encode(message.calibration, out.initCalibration());
    if (message.kind == Kind::kStatus) encode(message.status, out.initStatus());
    if (message.kind == Kind::kRig) encode(message.rig, out.initRig());
    if (!message.data.empty()) out.setData({message.data.data(), message.data.size()});
  });
}

void parse(std::span<const uint8_t> bytes, Words& scratch, Message& message) {
  read<wire::Message>(bytes, scratch, [&](wire::Message::Reader in) {
    message.kind = decode_body(in, message);
    message.stream_id = in.getStreamId();
    message.sequence = in.getSequence();
    message.publish_ns = in.getPublishNs();
    message.lossless = in.getLossless();
    message.slot = in.getSlot();
    const capnp::Data::Reader data = in.getData();
    message.data = {data.begin(), data.size()};
  });
  if (message.kind != Kind::kFrame && message.kind != Kind::kTensor) return;
  if (message.stream_id == 0 || message.sequence == 0) refuse("a message's streamId and sequence must not be 0");
  if (!message.data.empty() && message.data.size() < message.payload_bytes()) {
    refuse("a message has {} bytes of data but describes {}", message.data.size(), message.payload_bytes());
  }
}

std::span<const uint8_t> serialize(const RingDescription& ring, Words& scratch) {
  return build<wire::Ring>(scratch, 0, [&](wire::Ring::Builder out) {
    out.setVersion(ring.version);
    out.setId(ring.id);
    out.setSlotCount(ring.slot_count);
    out.setSlotBytes(ring.slot_bytes);
  });
}

void parse(std::span<const uint8_t> bytes, Words& scratch, RingDescription& ring) {
  read<wire::Ring>(bytes, scratch, [&](wire::Ring::Reader in) {
    ring = {in.getVersion(), in.getId(), in.getSlotCount(), in.getSlotBytes()};
  });
}

std::span<const uint8_t> serialize(const Acknowledgement& acknowledgement, Words& scratch) {
  return build<wire::Acknowledgement>(scratch, 0, [&](wire::Acknowledgement::Builder out) {
    out.setReaderId(acknowledgement.reader_id);
    out.setStreamId(acknowledgement.stream_id);
    out.setSequence(acknowledgement.sequence);
    out.setSawEnd(acknowledgement.saw_end);
  });
}

void parse(std::span<const uint8_t> bytes, Words& scratch, Acknowledgement& acknowledgement) {
  read<wire::Acknowledgement>(bytes, scratch, [&](wire::Acknowledgement::Reader in) {
    acknowledgement = {in.getReaderId(), in.getStreamId(), in.getSequence(), in.getSawEnd()};
  });
}

std::span<const uint8_t> serialize(const KeptCalibration& kept, Words& scratch) {
  return build<wire::KeptCalibration>(scratch, 0, [&](wire::KeptCalibration::Builder out) {
    encode(kept.in_use, out.initInUse());
    encode(kept.last_seen, out.initLastSeen());
  });
}

void parse(std::span<const uint8_t> bytes, Words& scratch, KeptCalibration& kept) {
  read<wire::KeptCalibration>(bytes, scratch, [&](wire::KeptCalibration::Reader in) {
    decode(in.getInUse(), kept.in_use);
    decode(in.getLastSeen(), kept.last_seen);
  });
}

}  // namespace camwarp
