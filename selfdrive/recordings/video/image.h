#pragma once

// Still images: JPEG by libjpeg-turbo, and PNG, BMP, TIFF, WebP, PNM and others by FFmpeg. EXIF is applied.

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "selfdrive/recordings/video/fitter.h"

namespace camwarp {

// Decodes one camera's images, one at a time, on the caller's thread.
class ImageDecoder {
 public:
  explicit ImageDecoder(const VideoOptions& options) : fitter_(options), size_(options.scale ? Size{} : options.size) {}

  // The kind of image is told by its content. The frame has the same samples as VideoOptions::format. Throws
  // DamagedVideo, with `name`, for bytes that are cut short, damaged or no image, and InputError for an image that does
  // not fit the camera, before memory is taken for it.
  Frame decode(std::span<const uint8_t> bytes, std::string_view name = "the image");
  Frame load(const std::filesystem::path& path);

 private:
  PictureFitter fitter_;
  Size size_;  // That images must have, if any.
};

// One image at its own size, as FrameLayout::packed(size, format). Of `keys`, orientation and bits count. Both throw
// as ImageDecoder does.
Frame load_image(const std::filesystem::path& path, PixelFormat format, const VideoKeys& keys = {},
                 ColorSpace color = {});
Frame decode_image(std::span<const uint8_t> bytes, PixelFormat format, const VideoKeys& keys = {},
                   ColorSpace color = {});

// By its extension alone.
bool is_image_name(const std::filesystem::path& path);

}  // namespace camwarp
