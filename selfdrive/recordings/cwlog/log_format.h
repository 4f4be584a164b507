#pragma once

// The bytes of a log, as docs/logs.md describes them. Only the reader and the writer need this.

#include <array>
#include <bit>
#include <span>
#include <string_view>

#include "selfdrive/recordings/cwlog/log_records.h"

namespace camwarp {

static_assert(std::endian::native == std::endian::little, "the headers are stored as they lie in memory");

inline constexpr std::string_view kLogExtension = ".cwlog";
inline constexpr uint32_t kLogVersion = 1;
inline constexpr size_t kMaxIndexBytes = size_t{64} << 20;

struct SegmentHeader {
  std::array<char, 8> magic = {'C', 'A', 'M', 'W', 'L', 'O', 'G', '\n'};
  uint32_t version = kLogVersion;
  uint32_t number = 0;
};
static_assert(sizeof(SegmentHeader) == 16);

enum class ChunkKind : uint32_t {
  kRecords = 0,
  kSegmentEnd = 1,  // The log goes on in the next segment.
  kLogEnd = 2,
};

struct ChunkHeader {
  std::array<char, 4> magic = {'C', 'W', 'C', 'K'};
  ChunkKind kind = ChunkKind::kRecords;
  uint64_t index_bytes = 0;
  uint64_t payload_bytes = 0;
  uint64_t hash = 0;

  uint64_t hash_of_fields() const;
};
static_assert(sizeof(ChunkHeader) == 32);

// Appends `bytes` to `stored` as one zstd frame with its size and checksum, and returns the frame's length.
size_t pack(std::span<const uint8_t> bytes, std::vector<uint8_t>& stored);
// Throws InputError if `stored` is damaged or holds more than `max_bytes`.
std::vector<uint8_t> unpack(std::span<const uint8_t> stored, size_t max_bytes);

std::vector<uint8_t> encode_index(std::span<const LogRecord> records);
// `payload` is where the chunk's payload lies. Throws InputError if the index is damaged.
std::vector<LogRecord> decode_index(std::span<const uint8_t> index, LogBlob payload);

}  // namespace camwarp
