#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"

namespace camwarp {

// `dtype` below is NumPy's name of a little-endian type: bool, [u]int8 to [u]int64, float16 to float64.

// Streams frames into a .npy file, on its first axis.
class NpyWriter {
 public:
  NpyWriter(const std::filesystem::path& path, std::string_view dtype, std::span<const int64_t> frame_shape,
            FileOptions options = {});

  // `frame` is exactly one frame, in C order.
  void append(std::span<const uint8_t> frame);
  void drop_last();
  // Makes the header count every frame so far, for a file that is written in place.
  void update_header();
  void commit();

  int64_t frames() const { return shape_.front(); }

 private:
  AtomicFile file_;
  std::string dtype_;
  std::vector<int64_t> shape_;
  size_t frame_bytes_;
};

// Writes one array of exactly `shape`, whole or not at all.
void write_npy(const std::filesystem::path& path, std::string_view dtype, std::span<const int64_t> shape,
               std::span<const uint8_t> bytes);

}  // namespace camwarp
