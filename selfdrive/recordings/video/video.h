#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/error.h"
#include "selfdrive/recordings/picture.h"
#include "selfdrive/recordings/problems.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

inline constexpr double kDefaultRateHz = 20;

// A file that cannot be opened or decoded at all, as opposed to one that does not fit the camera.
class DamagedVideo : public InputError {
 public:
  using InputError::InputError;
};

template <typename... Args>
[[noreturn]] void refuse_damaged(fmt::format_string<Args...> message, Args&&... args) {
  throw DamagedVideo(fmt::format(message, std::forward<Args>(args)...));
}

// The camera whose frames a file holds, and how to read it.
struct VideoOptions {
  std::string camera;  // For messages.
  Size size;           // With none, each picture keeps its own.
  PixelFormat format = PixelFormat::kNv12;
  size_t stride = 0;  // Of raw frames; 0 for packed rows.
  // Video tagged with other colours is converted. Untagged video is taken to have these already.
  ColorSpace color;
  bool ignore_color_tags = false;
  ChromaSiting chroma_siting = ChromaSiting::kCenter;  // Where chroma is put when it has to be subsampled.
  VideoKeys keys;
  double pixel_aspect = 1;  // A pixel's width over its height, by the camera's lens.
  bool scale = false;
  std::optional<double> rate_hz;  // Of a file that has no times.
  // Asked while a read waits on a pipe, device or network. True ends it as if the input had ended.
  std::function<bool()> stopped = [] { return false; };
};

// Where an input lies on the clock that stamped it.
struct StampedSpan {
  static constexpr std::string_view kFrameNumbers = "frame numbers";

  std::string clock;     // What kind of stamps these are, such as the container's name.
  int64_t first_ns = 0;  // The stamp that capture time 0 stands for.
  std::optional<int64_t> length_ns;
  bool begins_with_clock = false;  // As where the clock was started for this file alone.
  bool is_absolute = false;        // The stamps mean something outside these files, and are worth keeping.
};

class VideoReader {
 public:
  virtual ~VideoReader() = default;

  // A frame's id is its place in the file, so damaged frames leave gaps; capture times count from the file's start and
  // always rise. Decoded frames have the same samples as VideoOptions::format, and raw ones their file's format.
  // Nothing at the end. A damaged frame is reported and left out. Throws InputError for a frame of the wrong size.
  virtual std::optional<Frame> next() = 0;
  // Before the first next(): saves work on frames before `index`, some of which may still come. Times become void.
  virtual void skip_to(int64_t /*index*/) {}

  // As far as the file says.
  virtual std::optional<int64_t> frame_count() const = 0;
  virtual int64_t period_ns() const = 0;
  // Frames come at their producer's pace: from a pipe, a device or a stream.
  virtual bool is_live() const = 0;
  // Nothing where times are made up from a rate alone.
  virtual std::optional<StampedSpan> span() const { return std::nullopt; }
  // Those that are read besides the one that was named, such as the images of a folder.
  virtual std::vector<std::filesystem::path> other_files() const { return {}; }
};

// `names` are several images, or one of: a video, an image, a folder, list, glob or pattern of images, a raw file, `-`
// for raw frames on standard input, a URL. Throws InputError if they cannot be read. `problems` must outlive the
// reader.
std::unique_ptr<VideoReader> open_video(std::span<const std::string> names, const VideoOptions& options,
                                        Problems& problems);
inline std::unique_ptr<VideoReader> open_video(const std::string& name, const VideoOptions& options,
                                               Problems& problems) {
  return open_video(std::span(&name, 1), options, problems);
}

// The stored picture size of a video file. Throws InputError if it cannot be read.
Size video_size(const std::string& name);

}  // namespace camwarp
