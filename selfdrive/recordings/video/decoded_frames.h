#pragma once

#include <tuple>

#include "selfdrive/recordings/video/ffmpeg.h"
#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// Turns what a decoder makes into the camera's pictures: with no copy where they already are that.
class DecodedFrames {
 public:
  explicit DecodedFrames(VideoOptions options) : options_(std::move(options)) {}
  DecodedFrames(const DecodedFrames&) = delete;

  // Has `decoder` put all planes of a frame in one buffer, as a FrameLayout needs. Call it before opening the decoder,
  // and free the decoder first.
  void supply_buffers(AVCodecContext& decoder);

  Frame to_picture(AvPtr<AVFrame> frame);

 private:
  static int get_buffer(AVCodecContext* decoder, AVFrame* frame, int flags);
  Frame resample(const AVFrame& frame, ColorSpace color);

  VideoOptions options_;
  AvPtr<AVBufferPool> pool_;
  size_t pool_buffer_bytes_ = 0;
  AvPtr<SwsContext> scaler_;
  std::tuple<int, int, int, ColorSpace> scaler_input_;  // Width, height, pixel format and colours.
};

}  // namespace camwarp
