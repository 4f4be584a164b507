#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "common/files.h"
#include "msgs/messages.h"
#include "selfdrive/recordings/npy.h"

namespace camwarp {

struct SavedFile {
  std::string output;
  std::filesystem::path npy;
  int64_t count = 0;
};

// Saves one output as NAME.npy, with tensors on the first axis, and NAME.jsonl, with a line for each. Where the tensors
// change their shape, type or layout, it goes on in NAME.1.npy and NAME.1.jsonl, and so on.
class TensorFiles {
 public:
  // Files that can be made again, of the recording with that fingerprint. They appear, whole, on commit().
  TensorFiles(std::filesystem::path folder, std::string name, std::string recording, bool closed_to_others);
  // A capture: closed to other users, and readable as it grows. Throws InputError if `folder` cannot be written to, or
  // already has files of that name.
  static TensorFiles capture(const std::filesystem::path& folder, const std::string& name);

  // After a failure, what was appended before can still be committed.
  void append(const TensorInfo& info, std::span<const uint8_t> bytes);
  void commit();

  std::vector<SavedFile> saved() const;

 private:
  struct Part {
    TensorInfo first;
    std::filesystem::path npy;
    NpyWriter tensors;
    AtomicFile metadata;
  };

  std::filesystem::path folder_;
  std::string name_;
  std::string recording_;
  FileOptions options_;
  std::deque<Part> parts_;
};

// A pair of files that TensorFiles wrote, or a file with the name of one.
struct FoundFile {
  enum class Origin : uint8_t { kWarp, kCapture, kUnknown };

  std::filesystem::path npy;
  std::string output;
  Origin origin = Origin::kUnknown;
  std::string recording;  // For kWarp; empty if it does not say.
};

std::vector<FoundFile> find_tensor_files(const std::filesystem::path& folder);

}  // namespace camwarp
