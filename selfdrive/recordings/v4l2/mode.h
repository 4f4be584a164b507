#pragma once

#include <optional>
#include <string>

#include "common/frame_layout.h"
#include "selfdrive/recordings/v4l2/device.h"

namespace camwarp {

// What is wanted of a camera.
struct V4l2Wish {
  Size size;
  bool any_size = false;                    // The driver's nearest will do.
  PixelFormat format = PixelFormat::kNv12;  // Tried first.
  std::optional<double> rate_hz;            // Without one, as near 30 as the camera goes.
  size_t stride = 0;                        // Of `format`. The driver has the last word.
};

// What a driver has agreed to send.
struct V4l2Mode {
  uint32_t fourcc = 0;
  bool is_jpeg = false;
  // With the colours that the driver states. Planes with buffers of their own are as if joined. Of a JPEG only the
  // size.
  FrameLayout layout;
  int buffers_per_frame = 1;
  std::optional<double> rate_hz;  // If the driver tells it.

  // As in "1920x1080 UYVY at 30 Hz, bt709 limited".
  std::string describe() const;
};

// Sets the device to the best mode that meets the wish: uncompressed where that reaches the rate, else MJPEG.
// Throws InputError, listing what the device has, if none does.
V4l2Mode negotiate(const V4l2Device& device, const V4l2Wish& wish);

}  // namespace camwarp
