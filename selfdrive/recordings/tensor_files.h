#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "common/files.h"
#include "msgs/messages.h"
#include "selfdrive/recordings/npy.h"

namespace camwarp {

// A tensor's metadata and the hash of its bytes as one JSON object, without a line end.
std::string tensor_json(const TensorInfo& info, std::span<const uint8_t> bytes);

// Saves one output as NAME.npy, with tensors on the first axis, and NAME.jsonl, with a line for each.
class TensorFiles {
 public:
  // Throws InputError if `folder` cannot be written to.
  TensorFiles(const std::filesystem::path& folder, const std::string& name);

  // Whether append() takes it: every tensor must have the first one's shape and type.
  bool accepts(const TensorInfo& info) const;
  // Throws InputError unless accepts(info). After any failure, what was appended before can still be committed.
  void append(const TensorInfo& info, std::span<const uint8_t> bytes);
  // Makes both files appear. With no tensor it does nothing, and older files stay.
  void commit();

  int64_t count() const { return tensors_ ? tensors_->frames() : 0; }
  const std::filesystem::path& npy_path() const { return npy_path_; }

 private:
  std::filesystem::path npy_path_;
  AtomicFile metadata_;
  std::optional<NpyWriter> tensors_;
  std::vector<int64_t> shape_;
  DType dtype_ = DType::kUint8;
};

}  // namespace camwarp
