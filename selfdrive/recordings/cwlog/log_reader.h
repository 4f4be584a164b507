#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <span>

#include "common/fd.h"
#include "selfdrive/recordings/cwlog/log_records.h"
#include "selfdrive/recordings/problems.h"

namespace camwarp {

// Whether `path` is a log's folder or one of its segment files.
bool is_log(const std::filesystem::path& path);

// Reads a log's records in order. Damage is reported, with its place, and passed over. Listing records is cheap, for
// pixels and tensors are only read when asked for.
class LogReader {
 public:
  // Throws InputError if `path` is no log.
  explicit LogReader(const std::filesystem::path& path);
  // One segment in memory, which must outlive the reader.
  explicit LogReader(std::span<const uint8_t> segment);

  // Nothing at the end. Throws InputError for a segment of a later version than this release reads.
  std::optional<LogRecord> next();

  // For any record that next() has returned. Nothing if its bytes are damaged.
  std::optional<Frame> read(const LoggedFrame& frame);
  std::optional<std::vector<uint8_t>> read(const LoggedTensor& tensor);

  const std::string& name() const { return name_; }
  // Of the segments begun so far.
  const std::vector<int>& segment_numbers() const { return numbers_; }
  std::vector<std::filesystem::path> files() const;
  uint64_t stored_bytes() const;
  Problems& problems() { return problems_; }
  const Problems& problems() const { return problems_; }

 private:
  struct Segment {
    std::filesystem::path path;
    uint64_t size = 0;
  };

  bool begin_segment();
  void read_chunk();
  void end_segment();
  std::optional<uint64_t> find_chunk(uint64_t from);
  std::vector<uint8_t> read_at(size_t segment, uint64_t offset, uint64_t size);
  std::optional<std::vector<uint8_t>> read_blob(const LogBlob& blob, size_t size, std::string_view what);

  std::string name_;
  std::vector<Segment> segments_;
  std::optional<std::span<const uint8_t>> memory_;
  bool is_folder_ = false;
  Problems problems_;

  size_t segment_ = 0;
  uint64_t offset_ = 0;  // 0 until the segment's header has been read.
  std::vector<int> numbers_;
  std::deque<LogRecord> records_;
  UniqueFd fd_;
  size_t fd_segment_ = 0;
};

}  // namespace camwarp
