#include "selfdrive/recordings/cwlog/log_format.h"

#include <capnp/message.h>
#include <capnp/serialize.h>
#include <zstd.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <thread>

#include "common/error.h"
#include "common/hash.h"
#include "msgs/codec.h"
#include "msgs/log.capnp.h"

namespace camwarp {
namespace {

constexpr size_t kMaxRecordsInChunk = 65536;

template <typename Info>
void encode_bus_fields(const Info& info, wire::LogRecord::Builder out) {
  out.setStreamId(info.stream_id);
  out.setSequence(info.sequence);
  out.setPublishNs(info.publish_ns);
}

// Keeps every sum and difference of two times inside int64.
int64_t checked_time(int64_t time_ns) {
  constexpr int64_t kLimitNs = int64_t{1} << 62;
  return std::clamp(time_ns, -kLimitNs + 1, kLimitNs - 1);
}

template <typename Info>
void decode_bus_fields(wire::LogRecord::Reader in, Info& info) {
  info.stream_id = in.getStreamId();
  info.sequence = in.getSequence();
  info.publish_ns = checked_time(in.getPublishNs());
}

void encode_record(const RunningRig& rig, wire::LogRecord::Builder out) { encode(rig, out.initRig()); }

void encode_record(const Calibration& calibration, wire::LogRecord::Builder out) {
  encode(calibration, out.initCalibration());
}

void encode_record(const LoggedFrame& frame, wire::LogRecord::Builder out) {
  wire::Frame::Builder content = out.initFrame();
  encode(frame.info, content);
  encode(frame.layout, content.initLayout());
  out.setSource(frame.source.c_str());
  encode_bus_fields(frame.info, out);
}

void encode_record(const LoggedTensor& tensor, wire::LogRecord::Builder out) {
  encode(tensor.info, out.initTensor());
  out.setHash(tensor.hash);
  encode_bus_fields(tensor.info, out);
}

void encode_record(const LogGap& gap, wire::LogRecord::Builder out) {
  wire::LogGap::Builder content = out.initGap();
  content.setStream(gap.stream.c_str());
  content.setOfFrames(gap.of_frames);
  content.setCount(gap.count);
  content.setReason(gap.reason.c_str());
}

template <typename Plain, typename Reader>
Plain decoded(Reader in) {
  Plain plain;
  decode(in, plain);
  return plain;
}

std::optional<LogRecord> decode_record(wire::LogRecord::Reader in, const LogBlob& blob) {
  switch (in.which()) {
    case wire::LogRecord::RIG:
      return decoded<RunningRig>(in.getRig());
    case wire::LogRecord::CALIBRATION:
      return decoded<Calibration>(in.getCalibration());
    case wire::LogRecord::FRAME: {
      const wire::Frame::Reader content = in.getFrame();
      LoggedFrame frame{in.getSource().cStr(), decoded<FrameInfo>(content), decoded<FrameLayout>(content.getLayout()),
                        blob};
      frame.info.capture_ns = checked_time(frame.info.capture_ns);
      frame.info.end_ns = checked_time(frame.info.end_ns);
      frame.layout.check(kMaxFrameBytes);
      decode_bus_fields(in, frame.info);
      return frame;
    }
    case wire::LogRecord::TENSOR: {
      LoggedTensor tensor{decoded<TensorInfo>(in.getTensor()), in.getHash(), blob};
      decode_bus_fields(in, tensor.info);
      return tensor;
    }
    case wire::LogRecord::GAP: {
      const wire::LogGap::Reader gap = in.getGap();
      return LogGap{gap.getStream().cStr(), gap.getOfFrames(), gap.getCount(), gap.getReason().cStr()};
    }
    default:
      return std::nullopt;
  }
}

}  // namespace

uint64_t ChunkHeader::hash_of_fields() const {
  return hash_bytes({reinterpret_cast<const uint8_t*>(this), offsetof(ChunkHeader, hash)});
}

size_t pack(std::span<const uint8_t> bytes, std::vector<uint8_t>& stored) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);  // Higher levels cannot keep up with cameras.
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  // One core barely does the 140 MB/s of two comma cameras. Anything up to a job's size is done without the threads.
  static const int workers = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 4);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_nbWorkers, workers);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_jobSize, 512 << 10);
  const size_t start = stored.size();
  stored.resize(start + ZSTD_compressBound(bytes.size()));
  const size_t size = ZSTD_compress2(context.get(), &stored[start], stored.size() - start, bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) throw std::runtime_error(fmt::format("cannot compress: {}", ZSTD_getErrorName(size)));
  stored.resize(start + size);
  return size;
}

std::vector<uint8_t> unpack(std::span<const uint8_t> stored, size_t max_bytes) {
  // zstd's marks for an unknown size and for an error are the two largest values.
  const uint64_t size = ZSTD_getFrameContentSize(stored.data(), stored.size());
  // No block of zstd's is shorter than 4 bytes or holds more than 128 KiB.
  if (size > max_bytes || size / 32768 > stored.size()) refuse("its compressed data has a wrong header");
  std::vector<uint8_t> bytes(size);
  const size_t result = ZSTD_decompress(bytes.data(), bytes.size(), stored.data(), stored.size());
  if (ZSTD_isError(result) != 0) refuse("zstd says \"{}\"", ZSTD_getErrorName(result));
  return bytes;
}

std::vector<uint8_t> encode_index(std::span<const LogRecord> records) {
  capnp::MallocMessageBuilder message;
  auto list = message.initRoot<wire::LogChunk>().initRecords(static_cast<unsigned>(records.size()));
  for (unsigned i = 0; i < list.size(); ++i) {
    std::visit([&](const auto& record) { encode_record(record, list[i]); }, records[i]);
    if (const LogBlob* blob = blob_of(records[i])) list[i].setStoredBytes(blob->stored_bytes);
  }
  const kj::Array<capnp::word> words = capnp::messageToFlatArray(message);
  std::vector<uint8_t> index;
  pack({words.asBytes().begin(), words.asBytes().size()}, index);
  return index;
}

std::vector<LogRecord> decode_index(std::span<const uint8_t> index, LogBlob payload) {
  const std::vector<uint8_t> bytes = unpack(index, kMaxIndexBytes);  // The allocator aligns it to a word.
  const size_t words = bytes.size() / sizeof(capnp::word);
  std::vector<LogRecord> records;
  try {
    // Pointers may share their targets, so without this limit a small index could decode to gigabytes.
    capnp::FlatArrayMessageReader message({reinterpret_cast<const capnp::word*>(bytes.data()), words},
                                          {.traversalLimitInWords = 8 * words + 1024});
    const auto list = message.getRoot<wire::LogChunk>().getRecords();
    if (list.size() > kMaxRecordsInChunk) refuse("it lists {} records", list.size());
    for (const wire::LogRecord::Reader in : list) {
      const LogBlob blob{payload.segment, payload.offset, in.getStoredBytes()};
      if (blob.stored_bytes > payload.stored_bytes) refuse("a record lies outside it");
      payload.offset += blob.stored_bytes;
      payload.stored_bytes -= blob.stored_bytes;
      if (std::optional<LogRecord> record = decode_record(in, blob)) records.push_back(std::move(*record));
    }
  } catch (const kj::Exception& error) {
    refuse("its index is malformed: {}", error.getDescription().cStr());
  }
  return records;
}

}  // namespace camwarp
