#include "selfdrive/recordings/cwlog/log_reader.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "common/error.h"
#include "common/hash.h"
#include "selfdrive/recordings/cwlog/log_format.h"

namespace camwarp {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> segment_files(const fs::path& path) {
  std::error_code error;
  if (fs::is_regular_file(path, error)) {
    SegmentHeader header{.magic = {}};
    const UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    const bool has_magic = ::read(fd.get(), &header, sizeof(header)) > 0 && header.magic == SegmentHeader{}.magic;
    return has_magic || path.extension() == kLogExtension ? std::vector{path} : std::vector<fs::path>{};
  }
  std::vector<fs::path> files;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator(); entry.increment(error)) {
    const fs::path& file = entry->path();
    if (file.extension() == kLogExtension && !file.filename().string().starts_with('.')) files.push_back(file);
  }
  std::ranges::sort(files, {}, [](const fs::path& file) { return std::pair(file.native().size(), file); });
  return files;
}

template <typename Header>
Header as_header(std::span<const uint8_t> bytes) {
  Header header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  return header;
}

bool is_sound(const ChunkHeader& header) {
  return header.magic == ChunkHeader{}.magic && header.hash == header.hash_of_fields();
}

}  // namespace

bool is_log(const fs::path& path) { return !segment_files(path).empty(); }

LogReader::LogReader(const fs::path& path) : name_(path) {
  for (const fs::path& file : segment_files(path)) {
    std::error_code error;
    const uint64_t size = fs::file_size(file, error);
    if (error) refuse("cannot open {}: {}", file.string(), error.message());
    segments_.push_back({file, size});
  }
  if (segments_.empty()) refuse("{} is not a camwarp log. `camwarp record` makes one.", name_);
  is_folder_ = segments_.front().path != path;
}

LogReader::LogReader(std::span<const uint8_t> segment)
    : name_("the log"), segments_{{name_, segment.size()}}, memory_(segment) {}

std::vector<fs::path> LogReader::files() const {
  std::vector<fs::path> files;
  for (const Segment& segment : segments_) files.push_back(segment.path);
  return files;
}

uint64_t LogReader::stored_bytes() const {
  uint64_t bytes = 0;
  for (const Segment& segment : segments_) bytes += segment.size;
  return bytes;
}

std::optional<LogRecord> LogReader::next() {
  while (records_.empty() && segment_ < segments_.size()) {
    if (offset_ == 0 && !begin_segment()) {
      end_segment();
      continue;
    }
    try {
      read_chunk();
    } catch (const InputError& error) {
      problems_.report("cannot read {} past byte {}: {}", segments_[segment_].path.string(), offset_, error.what());
      end_segment();
    }
  }
  if (records_.empty()) return std::nullopt;
  LogRecord record = std::move(records_.front());
  records_.pop_front();
  return record;
}

bool LogReader::begin_segment() {
  const auto& [path, size] = segments_[segment_];
  if (size < sizeof(SegmentHeader)) {
    problems_.report("{} is cut short: it ends at byte {}, before its first chunk", path.string(), size);
    return false;
  }
  SegmentHeader header;
  try {
    header = as_header<SegmentHeader>(read_at(segment_, 0, sizeof(header)));
  } catch (const InputError& error) {
    problems_.report("cannot read {}: {}", path.string(), error.what());
    return false;
  }
  if (header.magic != SegmentHeader{}.magic) {
    problems_.report("{} does not begin as a segment of a camwarp log does, and is left out", path.string());
    return false;
  }
  if (header.version > kLogVersion) {
    refuse("{} has format version {}, and this camwarp reads up to {}. Use a newer camwarp.", path.string(),
           header.version, kLogVersion);
  }
  const auto number = static_cast<int>(header.number & INT32_MAX);
  if (!numbers_.empty() && number - 1 > numbers_.back()) {
    problems_.report("{}: {}", name_, missing_segments(numbers_.back() + 1, number - 1));
  }
  numbers_.push_back(number);
  offset_ = sizeof(header);
  return true;
}

void LogReader::end_segment() {
  ++segment_;
  offset_ = 0;
}

void LogReader::read_chunk() {
  const std::string file = segments_[segment_].path;
  const uint64_t start = offset_, left = segments_[segment_].size - start;
  const auto report_cut = [&] {
    problems_.report(
        "{} ends without being closed: its last whole chunk ends at byte {}, and {} bytes after it are lost", file,
        start, left);
    end_segment();
  };
  if (left < sizeof(ChunkHeader)) return report_cut();

  const auto header = as_header<ChunkHeader>(read_at(segment_, start, sizeof(ChunkHeader)));
  if (!is_sound(header)) {
    const std::optional<uint64_t> found = find_chunk(start + 1);
    if (!found) return report_cut();
    problems_.report("{} is damaged from byte {} to {}; that part is left out", file, start, *found);
    offset_ = *found;
    return;
  }
  const uint64_t room = left - sizeof(header);
  if (header.index_bytes > room || header.payload_bytes > room - header.index_bytes) return report_cut();
  const LogBlob payload{segment_, start + sizeof(header) + header.index_bytes, header.payload_bytes};
  offset_ = payload.offset + payload.stored_bytes;

  if (header.kind == ChunkKind::kSegmentEnd || header.kind == ChunkKind::kLogEnd) {
    if (header.kind == ChunkKind::kSegmentEnd && is_folder_ && segment_ + 1 == segments_.size()) {
      problems_.report("{} ends without being closed: the segment after {} is missing", name_, file);
    }
    if (offset_ < segments_[segment_].size)
      problems_.report("{}: what follows its end at byte {} is left out", file, offset_);
    return end_segment();
  }
  if (header.kind != ChunkKind::kRecords) return;
  try {
    if (header.index_bytes > kMaxIndexBytes) refuse("its index claims {} bytes", header.index_bytes);
    for (LogRecord& record : decode_index(read_at(segment_, start + sizeof(header), header.index_bytes), payload)) {
      records_.push_back(std::move(record));
    }
  } catch (const InputError& error) {
    problems_.report("{}: the chunk at byte {} is damaged and left out: {}", file, start, error.what());
  }
}

std::optional<uint64_t> LogReader::find_chunk(uint64_t from) {
  constexpr uint64_t kBlockBytes = 16384;
  const uint64_t size = segments_[segment_].size;
  for (; from + sizeof(ChunkHeader) <= size; from += kBlockBytes) {
    const auto block = read_at(segment_, from, std::min(size - from, kBlockBytes + sizeof(ChunkHeader)));
    for (size_t at = 0; at + sizeof(ChunkHeader) <= block.size(); ++at) {
      if (is_sound(as_header<ChunkHeader>(std::span(block).subspan(at)))) return from + at;
    }
  }
  return std::nullopt;
}

std::vector<uint8_t> LogReader::read_at(size_t segment, uint64_t offset, uint64_t size) {
  if (memory_) {
    const std::span<const uint8_t> bytes = memory_->subspan(offset, size);
    return {bytes.begin(), bytes.end()};
  }
  if (!fd_ || fd_segment_ != segment) {
    fd_ = UniqueFd(::open(segments_[segment].path.c_str(), O_RDONLY | O_CLOEXEC));
    fd_segment_ = segment;
    if (!fd_) refuse("{}", std::strerror(errno));
  }
  std::vector<uint8_t> bytes(size);
  for (size_t done = 0; done < size;) {
    const ssize_t count = ::pread(fd_.get(), &bytes[done], size - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) refuse("{}", count == 0 ? "the file has become shorter" : std::strerror(errno));
    done += static_cast<size_t>(count);
  }
  return bytes;
}

std::optional<std::vector<uint8_t>> LogReader::read_blob(const LogBlob& blob, size_t size, std::string_view what) {
  try {
    if (blob.stored_bytes / 2 > size + 1024) refuse("it claims {} bytes", blob.stored_bytes);
    std::vector<uint8_t> bytes = unpack(read_at(blob.segment, blob.offset, blob.stored_bytes), size);
    if (bytes.size() != size) refuse("it has {} bytes, not {}", bytes.size(), size);
    return bytes;
  } catch (const InputError& error) {
    problems_.report("{}: the {} at byte {} is damaged and left out: {}", segments_[blob.segment].path.string(), what,
                     blob.offset, error.what());
    return std::nullopt;
  }
}

std::optional<Frame> LogReader::read(const LoggedFrame& frame) {
  auto bytes = read_blob(frame.blob, frame.layout.end(), "frame");
  return bytes ? std::optional(Frame::owning(std::move(*bytes), frame.layout, frame.info)) : std::nullopt;
}

std::optional<std::vector<uint8_t>> LogReader::read(const LoggedTensor& tensor) {
  auto bytes = read_blob(tensor.blob, tensor.info.byte_count(), "tensor");
  if (!bytes || hash_bytes(*bytes) == tensor.hash) return bytes;
  problems_.report("{}: the tensor at byte {} does not match its hash, and is left out",
                   segments_[tensor.blob.segment].path.string(), tensor.blob.offset);
  return std::nullopt;
}

}  // namespace camwarp
