#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "common/files.h"
#include "common/frame.h"

namespace camwarp {

// By its extension: .mp4, .mov or .mkv.
bool is_video_name(const std::filesystem::path& path);

// Writes pictures to look at, each with its own time: to a file that appears whole on commit(), as H.264 where FFmpeg
// has an encoder for it; or, for "-", uncompressed to standard output, each at once.
class VideoWriter {
 public:
  // Throws InputError if it cannot write there.
  VideoWriter(const std::filesystem::path& path, int64_t period_ns, FileOptions options = {});
  ~VideoWriter();

  // `rgb` is scaled to the size of the first. False once the reader of standard output has gone.
  bool write(const Frame& rgb, int64_t time_ns);
  // After at least one write().
  void commit();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace camwarp
