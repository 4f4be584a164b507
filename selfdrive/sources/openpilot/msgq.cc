#include "selfdrive/sources/openpilot/msgq.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace camwarp::openpilot {
namespace {

constexpr off_t kWritePositionAt = 8;
constexpr uint64_t kLap = uint64_t{1} << 32;
constexpr uint64_t kWrapMark = ~uint64_t{0};
// The writer fills a message before it moves its position, so this much ahead of it may be in flux.
constexpr uint64_t kWriteAheadBytes = 16384;

std::optional<uint64_t> read_word(int fd, uint64_t offset) {
  uint64_t word = 0;
  if (::pread(fd, &word, sizeof(word), static_cast<off_t>(offset)) != sizeof(word)) return std::nullopt;
  return word;
}

// The kernel need not copy a word in one piece, so it is read until two readings agree.
uint64_t write_position(int fd, uint64_t expected) {
  for (int attempt = 0; attempt < 4; ++attempt) {
    const uint64_t position = read_word(fd, kWritePositionAt).value_or(0);
    if (std::exchange(expected, position) == position) break;
  }
  std::atomic_thread_fence(std::memory_order_acquire);
  return expected;
}

bool is_overrun(uint64_t read, uint64_t written) { return written - read > kLap - kWriteAheadBytes; }

}  // namespace

MsgqReader::MsgqReader(const std::vector<std::string>& names) {
  const char* prefix = std::getenv("OPENPILOT_PREFIX");
  for (const std::string& name : names) {
    const std::string tail = prefix != nullptr ? fmt::format("{}/{}", prefix, name) : name;
    queues_.push_back({"/dev/shm/msgq_" + tail});
    queues_.push_back({"/dev/shm/" + tail});  // Until December 2025.
  }
  look_for_queues();
}

void MsgqReader::look_for_queues() {
  for (Queue& queue : queues_) {
    struct stat file{};
    const bool exists = ::stat(queue.path.c_str(), &file) == 0 && S_ISREG(file.st_mode);
    if (exists && queue.fd && file.st_ino == queue.inode) continue;
    if (queue.fd) {
      count_ += kOverrun;
      newest_.reset();
    }
    queue.fd = UniqueFd(exists ? ::open(queue.path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1);
    if (exists && !queue.fd) {
      if (queue.problem.empty()) queue.problem = fmt::format("cannot read {}: {}", queue.path, std::strerror(errno));
      continue;
    }
    queue.problem.clear();
    queue.inode = file.st_ino;
    if (queue.fd) queue.position = write_position(queue.fd.get(), 0);
  }
}

uint64_t MsgqReader::count() {
  for (Queue& queue : queues_) {
    if (queue.fd) catch_up(queue);
  }
  return count_;
}

void MsgqReader::catch_up(Queue& queue) {
  const uint64_t written = write_position(queue.fd.get(), queue.position);
  struct stat file{};
  if (written == queue.position || ::fstat(queue.fd.get(), &file) != 0) return;

  // The ring is whole kibibytes; the header is three words, and three for each reader that the release allows.
  const auto file_bytes = static_cast<uint64_t>(file.st_size);
  const uint64_t header_bytes = file_bytes % 1024;
  const bool is_known = header_bytes >= 48 && header_bytes % 24 == 0;
  if (is_known) {
    queue.problem.clear();
  } else if (queue.problem.empty()) {
    queue.problem = fmt::format("{} has {} bytes, which fits no msgq layout that this release of camwarp knows",
                                queue.path, file_bytes);
  }

  for (uint64_t steps = 0; is_known && steps < kOverrun && !is_overrun(queue.position, written); ++steps) {
    const uint64_t length_at = header_bytes + queue.position % kLap;
    const uint64_t length = read_word(queue.fd.get(), length_at).value_or(0);
    if (length == kWrapMark) {
      queue.position += kLap - queue.position % kLap;
    } else if (length == 0 || length > file_bytes - length_at) {
      break;
    } else {
      newest_ = {&queue, queue.position, length_at + sizeof(length), length};
      queue.position += (sizeof(length) + length + 7) / 8 * 8;
      ++count_;
    }
    if (queue.position == written) return;
  }
  // Messages cannot be found backwards, so reading goes on with the next one written.
  queue.position = written;
  count_ += kOverrun;
  newest_.reset();
}

std::optional<size_t> MsgqReader::read_newest(std::span<uint8_t> buffer) const {
  if (!newest_) return std::nullopt;
  const Queue& queue = *newest_->queue;
  const size_t bytes = std::min(buffer.size(), newest_->length);
  const ssize_t copied = ::pread(queue.fd.get(), buffer.data(), bytes, static_cast<off_t>(newest_->file_offset));
  std::atomic_thread_fence(std::memory_order_acquire);
  if (copied != static_cast<ssize_t>(bytes)) return std::nullopt;
  if (is_overrun(newest_->position, write_position(queue.fd.get(), queue.position))) return std::nullopt;
  return newest_->length;
}

std::string_view MsgqReader::problem() const {
  const auto found = std::ranges::find_if(queues_, [](const Queue& queue) { return !queue.problem.empty(); });
  return found == queues_.end() ? std::string_view() : found->problem;
}

}  // namespace camwarp::openpilot
