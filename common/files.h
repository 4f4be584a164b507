#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "common/fd.h"

namespace camwarp {

// The whole file. Throws InputError if it cannot be read or is longer than `max_bytes`.
std::string read_file(const std::filesystem::path& path, size_t max_bytes);

// Throws InputError if `out` is one of `inputs`, under whatever name or link. Every command asks before it writes.
void refuse_to_replace(const std::filesystem::path& out, std::span<const std::filesystem::path> inputs);

// Makes the folder and its parents where they are missing. Throws InputError if it cannot.
void make_folder(const std::filesystem::path& folder);

// For open(), before the umask: owner and group only, as on the bus.
inline constexpr mode_t kClosedToOthers = 0660;

struct FileOptions {
  bool closed_to_others = false;
  // For what cannot be made again: the file is at its path from the start, keeps what it has if the writer is killed,
  // and replaces no other.
  bool in_place = false;
};

// A file that appears at its path, whole and synced, on commit(). Until then whatever is there stays untouched.
class AtomicFile {
 public:
  // Makes missing parent folders. Throws InputError if the file cannot be created.
  explicit AtomicFile(const std::filesystem::path& path, FileOptions options = {});
  AtomicFile(AtomicFile&&) = default;
  ~AtomicFile();

  void append(std::span<const uint8_t> bytes);
  void append(std::string_view text);
  // Replaces bytes already appended, such as a header that holds a count.
  void overwrite(size_t offset, std::string_view text);
  // An append that fails leaves size() as it was, and commit() keeps only that much.
  size_t size() const { return size_; }
  void cut_to(size_t size) { size_ = std::min(size_, size); }
  void commit();

 private:
  void write_at(size_t offset, const void* data, size_t size);

  std::filesystem::path path_;
  std::filesystem::path partial_path_;
  UniqueFd fd_;
  bool is_nameless_ = false;  // It gets `partial_path_` only in commit().
  size_t size_ = 0;
};

}  // namespace camwarp
