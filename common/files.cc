#include "common/files.h"

#include <fcntl.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "common/error.h"

namespace camwarp {
namespace {

constexpr size_t kWriteBackBytes = size_t{8} << 20;

std::string path_in_proc(const UniqueFd& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

}  // namespace

std::string read_file(const std::filesystem::path& path, size_t max_bytes) {
  const UniqueFd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) refuse("cannot open {}: {}", path.string(), std::strerror(errno));
  std::string content;
  std::array<char, 65536> block;
  while (const ssize_t count = ::read(fd.get(), block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse("cannot read {}: {}", path.string(), std::strerror(errno));
    content.append(block.data(), static_cast<size_t>(count));
    if (content.size() > max_bytes) {
      refuse("{} is longer than the limit of {} bytes. Is it the right file?", path.string(), max_bytes);
    }
  }
  return content;
}

void refuse_to_replace(const std::filesystem::path& out, std::span<const std::filesystem::path> inputs) {
  std::error_code error;
  // A folder in the path that is yet to be made, as in new/../photo.png, must not hide the file.
  const std::filesystem::path target = std::filesystem::weakly_canonical(out, error);
  if (!std::filesystem::is_regular_file(target, error)) return;
  for (const std::filesystem::path& input : inputs) {
    if (std::filesystem::equivalent(target, input, error)) {
      refuse("writing {} would replace the input {}. Give --out another name.", out.string(), input.string());
    }
  }
}

void make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) refuse("cannot make the folder {}: {}", folder.string(), error.message());
}

AtomicFile::AtomicFile(const std::filesystem::path& path, FileOptions options)
    : path_(std::filesystem::absolute(path)), partial_path_(path_) {
  make_folder(path_.parent_path());
  // Renaming over a folder fails, and renaming over a device would replace it.
  std::error_code error;
  if (const auto status = std::filesystem::status(path_, error); exists(status) && !is_regular_file(status)) {
    refuse("cannot write {}: it exists and is not a regular file", path_.string());
  }
  const mode_t mode = options.closed_to_others ? kClosedToOthers : 0666;
  if (!options.in_place) {
    static std::atomic<int> serial;
    partial_path_.replace_filename(fmt::format(".{}.{}-{}.part", path_.filename().string(), ::getpid(), serial++));
    // With no name, gigabytes do not stay behind when the writer is killed. Not every file system can do that.
    fd_ = UniqueFd(::open(path_.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode));
    is_nameless_ = fd_ && ::access(path_in_proc(fd_).c_str(), F_OK) == 0;
    if (is_nameless_) return;
  }
  fd_ = UniqueFd(::open(partial_path_.c_str(),
                        O_WRONLY | O_CREAT | (options.in_place ? O_EXCL : O_TRUNC) | O_NOFOLLOW | O_CLOEXEC, mode));
  if (!fd_) refuse("cannot write {}: {}", path_.string(), std::strerror(errno));
}

AtomicFile::~AtomicFile() {
  if (fd_ && (partial_path_ != path_ || size_ == 0)) ::unlink(partial_path_.c_str());
}

void AtomicFile::append(std::span<const uint8_t> bytes) {
  write_at(size_, bytes.data(), bytes.size());
  const size_t blocks_before = size_ / kWriteBackBytes;
  size_ += bytes.size();
  // The disk then works while we do, and commit() has little left to wait for.
  if (const size_t blocks = size_ / kWriteBackBytes; blocks > blocks_before) {
    ::sync_file_range(fd_.get(), static_cast<off_t>(blocks_before * kWriteBackBytes),
                      static_cast<off_t>((blocks - blocks_before) * kWriteBackBytes), SYNC_FILE_RANGE_WRITE);
  }
}

void AtomicFile::append(std::string_view text) { append({reinterpret_cast<const uint8_t*>(text.data()), text.size()}); }

void AtomicFile::overwrite(size_t offset, std::string_view text) { write_at(offset, text.data(), text.size()); }

void AtomicFile::write_at(size_t offset, const void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        ::pwrite(fd_.get(), static_cast<const char*>(data) + done, size - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_errno("cannot write " + path_.string());
    done += static_cast<size_t>(count);
  }
}

void AtomicFile::commit() {
  if (::ftruncate(fd_.get(), static_cast<off_t>(size_)) != 0 || ::fsync(fd_.get()) != 0 ||
      (is_nameless_ &&
       ::linkat(AT_FDCWD, path_in_proc(fd_).c_str(), AT_FDCWD, partial_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) ||
      ::rename(partial_path_.c_str(), path_.c_str()) != 0) {
    throw_errno("cannot write " + path_.string());
  }
  fd_ = {};
  // The new name survives a power cut only once its folder is synced too.
  if (const UniqueFd folder(::open(path_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)); folder) {
    ::fsync(folder.get());
  }
}

}  // namespace camwarp
