#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <optional>
#include <span>

#include "common/clock.h"
#include "common/fd.h"
#include "selfdrive/recordings/cwlog/log_records.h"

namespace camwarp {

enum class ChunkKind : uint32_t;

// Writes a log. A failed write loses its chunk, which is marked as a gap, and the writer carries on. It is handed the
// time and reads no clock.
class LogWriter {
 public:
  static constexpr int64_t kChunkNs = 500 * kNsPerMs;
  static constexpr int64_t kSegmentNs = 60 * kNsPerSecond;

  // With `max_bytes`, its own oldest segments are deleted to stay within that, or within what the disk has room for.
  // Throws InputError if `folder` cannot be written to or already holds a log.
  explicit LogWriter(std::filesystem::path folder, std::optional<uint64_t> max_bytes = std::nullopt);

  // The first record must be a rig. `bytes` are those of a frame or tensor; the writer fills in `blob` and `hash`.
  void write(LogRecord record, std::span<const uint8_t> bytes, int64_t now_ns);
  // Writes the chunk in hand if it is old enough. Call it now and then when there are no records.
  void tick(int64_t now_ns);
  // Without it the log reads as cut short. A log that never got a rig is removed.
  void close(int64_t now_ns);

  // All that the log is marked as lacking.
  const std::vector<LogGap>& gaps() const { return all_gaps_; }
  // Why the latest failed write failed; empty if none has.
  const std::string& last_error() const { return last_error_; }
  uint64_t deleted_segments() const { return deleted_segments_; }

 private:
  struct ClosedSegment {
    std::filesystem::path path;
    uint64_t bytes;
  };

  std::filesystem::path segment_path() const;
  void open_segment();
  void close_segment(ChunkKind kind);
  void flush(int64_t now_ns);
  void measure_room();
  void make_room(uint64_t bytes);
  void delete_oldest();
  bool made_room_after(int error, uint64_t bytes);
  void append(std::initializer_list<std::span<const uint8_t>> parts);
  void append_chunk(ChunkKind kind, std::span<const uint8_t> index, std::span<const uint8_t> payload);
  void note_failure(const std::string& error);

  std::filesystem::path folder_;
  uint64_t max_bytes_;
  uint64_t room_bytes_;            // What the log can grow to: `max_bytes_`, or less on a disk that has less.
  bool gave_way_in_vain_ = false;  // Segments were deleted for a full disk, and no write has succeeded since.
  std::deque<ClosedSegment> closed_;
  uint64_t closed_bytes_ = 0;
  uint64_t deleted_segments_ = 0;

  UniqueFd fd_;
  uint32_t number_ = 0;
  uint64_t segment_bytes_ = 0;
  std::optional<int64_t> segment_start_ns_;  // Set once it holds a chunk.
  int64_t synced_ns_ = 0;

  // Each segment begins with these, so that it can be read alone.
  std::optional<RunningRig> rig_;
  std::map<std::string, Calibration> calibrations_;
  bool state_is_due_ = true;

  std::vector<LogRecord> records_;
  std::vector<uint8_t> payload_;
  int64_t chunk_start_ns_ = 0;
  std::vector<LogGap> unwritten_gaps_;
  std::vector<LogGap> all_gaps_;
  std::string last_error_;
};

}  // namespace camwarp
