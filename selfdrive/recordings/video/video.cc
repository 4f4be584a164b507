#include "selfdrive/recordings/video/video.h"

#include "selfdrive/recordings/video/container.h"
#include "selfdrive/recordings/video/decoded_video.h"
#include "selfdrive/recordings/video/image_series.h"
#include "selfdrive/recordings/video/raw_video.h"

namespace camwarp {

std::unique_ptr<VideoReader> open_video(std::span<const std::string> names, const VideoOptions& options,
                                        Problems& problems) {
  if (auto images = open_image_series(names, options, problems)) return images;
  if (auto raw = open_raw_video(names.front(), options)) return raw;
  return open_decoded_video(names.front(), options, problems);
}

Size video_size(const std::string& name) {
  const VideoOptions options;
  return Container(name, options).size();
}

}  // namespace camwarp
