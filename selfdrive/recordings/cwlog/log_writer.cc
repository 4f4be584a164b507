#include "selfdrive/recordings/cwlog/log_writer.h"

#include <fcntl.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "common/error.h"
#include "common/files.h"
#include "common/hash.h"
#include "common/log.h"
#include "selfdrive/recordings/cwlog/log_format.h"
#include "selfdrive/recordings/cwlog/log_reader.h"

namespace camwarp {
namespace {

constexpr uint64_t kMaxChunkBytes = uint64_t{8} << 20;
constexpr uint64_t kMaxSegmentBytes = uint64_t{1} << 30;
constexpr uint64_t kNoCap = UINT64_MAX;
// A capped log is cut into at least this many, so that deleting one loses little.
constexpr uint64_t kFewestSegments = 8;
constexpr size_t kMaxChunkRecords = 256;
constexpr int64_t kSyncNs = 5 * kNsPerSecond;

// Its text is the reason in a gap.
struct WriteFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename Header>
std::span<const uint8_t> bytes_of(const Header& header) {
  return {reinterpret_cast<const uint8_t*>(&header), sizeof(header)};
}

}  // namespace

LogWriter::LogWriter(std::filesystem::path folder, std::optional<uint64_t> max_bytes)
    : folder_(std::move(folder)), max_bytes_(max_bytes.value_or(kNoCap)), room_bytes_(max_bytes_) {
  if (is_log(folder_)) refuse("{} already holds a log. Name a new folder.", folder_.string());
  make_folder(folder_);
  try {
    open_segment();
  } catch (const WriteFailure& failure) {
    refuse("cannot write {}: {}", segment_path().string(), failure.what());
  }
}

std::filesystem::path LogWriter::segment_path() const {
  return folder_ / fmt::format("{:06}{}", number_, kLogExtension);
}

void LogWriter::write(LogRecord record, std::span<const uint8_t> bytes, int64_t now_ns) {
  if (auto* rig = std::get_if<RunningRig>(&record)) {
    // One segment has one rig, so each stretch of a log can be named by its files.
    if (!records_.empty()) flush(now_ns);
    if (segment_start_ns_) close_segment(ChunkKind::kSegmentEnd);
    rig_ = std::move(*rig);
    calibrations_.clear();
    state_is_due_ = true;
    return flush(now_ns);
  }
  if (std::holds_alternative<LogGap>(record)) count_as_lost(record, "", all_gaps_);
  if (auto* tensor = std::get_if<LoggedTensor>(&record)) tensor->hash = hash_bytes(bytes);
  if (LogBlob* blob = blob_of(record)) blob->stored_bytes = pack(bytes, payload_);
  if (records_.empty()) chunk_start_ns_ = now_ns;
  records_.push_back(std::move(record));
  if (payload_.size() >= std::min(kMaxChunkBytes, room_bytes_ / kFewestSegments / 2) ||
      records_.size() >= kMaxChunkRecords)
    flush(now_ns);
  tick(now_ns);
}

void LogWriter::tick(int64_t now_ns) {
  if (!records_.empty() && now_ns - chunk_start_ns_ >= kChunkNs) flush(now_ns);
}

void LogWriter::close(int64_t now_ns) {
  if (!rig_) {
    ::unlink(segment_path().c_str());
    return;
  }
  if (!records_.empty()) flush(now_ns);
  if (!unwritten_gaps_.empty() || !fd_) flush(now_ns);
  if (fd_) close_segment(ChunkKind::kLogEnd);
}

void LogWriter::flush(int64_t now_ns) {
  measure_room();
  if (segment_start_ns_ &&
      (now_ns - *segment_start_ns_ >= kSegmentNs ||
       segment_bytes_ + payload_.size() > std::min(kMaxSegmentBytes, room_bytes_ / kFewestSegments))) {
    close_segment(ChunkKind::kSegmentEnd);
  }
  std::vector<LogRecord> chunk;
  if (state_is_due_) {
    chunk.emplace_back(rig_.value());
    for (const auto& [camera, calibration] : calibrations_) chunk.emplace_back(calibration);
  }
  chunk.insert(chunk.end(), unwritten_gaps_.begin(), unwritten_gaps_.end());
  chunk.insert(chunk.end(), records_.begin(), records_.end());

  try {
    const std::vector<uint8_t> index = encode_index(chunk);
    make_room(index.size() + payload_.size());
    if (!fd_) open_segment();
    append_chunk(ChunkKind::kRecords, index, payload_);
    segment_start_ns_ = segment_start_ns_.value_or(now_ns);
    state_is_due_ = false;
    unwritten_gaps_.clear();
  } catch (const WriteFailure& failure) {
    note_failure(failure.what());
    for (const LogRecord& record : records_) {
      count_as_lost(record, failure.what(), unwritten_gaps_);
      if (!std::holds_alternative<LogGap>(record)) count_as_lost(record, failure.what(), all_gaps_);
      state_is_due_ = state_is_due_ || std::holds_alternative<Calibration>(record);
    }
  }
  for (const LogRecord& record : records_) {
    if (const auto* calibration = std::get_if<Calibration>(&record)) calibrations_[calibration->camera] = *calibration;
  }
  records_.clear();
  payload_.clear();

  // A car's power goes without warning.
  if (fd_ && now_ns - synced_ns_ >= kSyncNs) {
    if (::fdatasync(fd_.get()) != 0) note_failure(std::strerror(errno));
    synced_ns_ = now_ns;
  }
}

void LogWriter::measure_room() {
  if (max_bytes_ == kNoCap) return;
  std::error_code error;
  const uint64_t available = std::filesystem::space(folder_, error).available;
  if (!error) room_bytes_ = std::min(max_bytes_, available + closed_bytes_ + segment_bytes_);
}

void LogWriter::make_room(uint64_t bytes) {
  // The segment's header, the chunk's, and that of the chunk that closes the segment.
  const uint64_t needed = segment_bytes_ + bytes + sizeof(SegmentHeader) + 2 * sizeof(ChunkHeader);
  if (needed > max_bytes_) throw WriteFailure("larger than the cap on disk use");
  while (closed_bytes_ > max_bytes_ - needed) delete_oldest();
}

void LogWriter::delete_oldest() {
  if (::unlink(closed_.front().path.c_str()) != 0 && errno != ENOENT) throw WriteFailure(std::strerror(errno));
  closed_bytes_ -= closed_.front().bytes;
  closed_.pop_front();
  ++deleted_segments_;
}

// Whether a write of `bytes` that failed is worth another try. Where deleting does not help, because others take the
// room at once, the rest of the log is kept.
bool LogWriter::made_room_after(int error, uint64_t bytes) {
  constexpr uint64_t kSpareBytes = 8192;  // Files take whole blocks.
  if ((error != ENOSPC && error != EDQUOT) || max_bytes_ == kNoCap || gave_way_in_vain_ || closed_.empty())
    return false;
  for (const uint64_t before = closed_bytes_; !closed_.empty() && before - closed_bytes_ < bytes + kSpareBytes;) {
    delete_oldest();
  }
  gave_way_in_vain_ = true;
  return true;
}

void LogWriter::open_segment() {
  while (!fd_) {
    fd_ = UniqueFd(::open(segment_path().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kClosedToOthers));
    if (const int error = errno; !fd_ && !made_room_after(error, 0)) throw WriteFailure(std::strerror(error));
  }
  try {
    append({bytes_of(SegmentHeader{.number = number_})});
  } catch (const WriteFailure&) {
    fd_ = {};
    ::unlink(segment_path().c_str());
    throw;
  }
  // The file's name survives a power cut only once its folder is synced.
  const UniqueFd folder(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  ::fsync(folder.get());
}

void LogWriter::close_segment(ChunkKind kind) {
  try {
    append_chunk(kind, {}, {});
  } catch (const WriteFailure& failure) {
    note_failure(failure.what());
  }
  if (::fdatasync(fd_.get()) != 0) note_failure(std::strerror(errno));
  fd_ = {};
  closed_.push_back({segment_path(), segment_bytes_});
  closed_bytes_ += std::exchange(segment_bytes_, 0);
  ++number_;
  segment_start_ns_.reset();
  state_is_due_ = true;
}

void LogWriter::append_chunk(ChunkKind kind, std::span<const uint8_t> index, std::span<const uint8_t> payload) {
  ChunkHeader header{.kind = kind, .index_bytes = index.size(), .payload_bytes = payload.size()};
  header.hash = header.hash_of_fields();
  append({bytes_of(header), index, payload});
}

// All of the parts, or none.
void LogWriter::append(std::initializer_list<std::span<const uint8_t>> parts) {
  uint64_t end = segment_bytes_, bytes = 0;
  for (const std::span<const uint8_t> part : parts) bytes += part.size();
  for (std::span<const uint8_t> part : parts) {
    while (!part.empty()) {
      const ssize_t count = ::pwrite(fd_.get(), part.data(), part.size(), static_cast<off_t>(end));
      if (count < 0) {
        const int error = errno;
        if (error == EINTR || made_room_after(error, bytes)) continue;
        // If this fails too, the next chunk overwrites the torn one, and readers pass over what is left of it.
        [[maybe_unused]] const int result = ::ftruncate(fd_.get(), static_cast<off_t>(segment_bytes_));
        throw WriteFailure(std::strerror(error));
      }
      part = part.subspan(static_cast<size_t>(count));
      end += static_cast<uint64_t>(count);
    }
  }
  segment_bytes_ = end;
  gave_way_in_vain_ = false;
}

void LogWriter::note_failure(const std::string& error) {
  if (error != last_error_)
    log_warning("cannot write {}: {}. Trying on; the gap will be marked.", segment_path().string(), error);
  last_error_ = error;
}

}  // namespace camwarp
