#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/error.h"
#include "selfdrive/recordings/picture.h"
#include "selfdrive/recordings/problems.h"
#include "transforms/geometry/camera.h"

namespace camwarp {

inline constexpr double kDefaultRateHz = 20;

// A file that cannot be opened or decoded at all, as opposed to one that does not fit the camera.
class DamagedVideo : public InputError {
 public:
  using InputError::InputError;
};

// The camera whose frames a file holds, and how to read it.
struct VideoOptions {
  std::string camera;  // For messages.
  Size size;
  PixelFormat raw_format = PixelFormat::kNv12;
  // Video tagged with other colours is converted. Untagged video is taken to have these already.
  ColorSpace color;
  bool ignore_color_tags = false;
  ChromaSiting chroma_siting = ChromaSiting::kCenter;  // Where chroma is put when it has to be subsampled.
  bool scale = false;
  std::optional<double> rate_hz;  // Of a file that has no times.
  // Asked while a read waits on a pipe, device or network. True ends it as if the input had ended.
  std::function<bool()> stopped = [] { return false; };
};

class VideoReader {
 public:
  virtual ~VideoReader() = default;

  // A frame's id is its place in the file, so damaged frames leave gaps; capture times start at 0 and always rise.
  // Nothing at the end. A damaged frame is reported and left out. Throws InputError for a frame of the wrong size.
  virtual std::optional<Frame> next() = 0;
  // Before the first next(): saves work on frames before `index`, some of which may still come. Times become void.
  virtual void skip_to(int64_t /*index*/) {}

  // As far as the file says.
  virtual std::optional<int64_t> frame_count() const = 0;
  virtual int64_t period_ns() const = 0;
  // Frames come at their producer's pace: from a pipe, a device or a stream.
  virtual bool is_live() const = 0;
};

// `name` is a video, an image, a pattern such as %04d.png, a raw .nv12, .nv21 or .i420 file, `-` for raw frames on
// standard input, a V4L2 device or a URL. Throws InputError if it cannot be read. `problems` must outlive the reader.
std::unique_ptr<VideoReader> open_video(const std::string& name, const VideoOptions& options, Problems& problems);

// The picture size of a video file. Throws InputError if it cannot be read.
Size video_size(const std::string& name);

}  // namespace camwarp
