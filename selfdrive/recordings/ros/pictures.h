#pragma once

#include <optional>
#include <string>

#include "selfdrive/recordings/ros/messages.h"
#include "selfdrive/recordings/video/image.h"

namespace camwarp::ros {

// These throw BadMessage for a damaged picture, and InputError for a kind that would be misread, such as depth or
// Bayer.

// The size of a picture, and the format in which a rig would best take it. Decodes a compressed one.
FrameLayout describe(const Picture& picture);

// Makes one camera's messages its frames.
class PictureReader {
 public:
  PictureReader(const VideoOptions& options, std::string topic);

  // An Image keeps its format and borrows the message's bytes. Also throws InputError for a picture of another size
  // than the camera's, unless the options say to scale it.
  Frame read(const Picture& picture);

 private:
  VideoOptions options_;
  std::string topic_;
  ImageDecoder decoder_;
  std::optional<PictureFitter> scaler_;
};

}  // namespace camwarp::ros
