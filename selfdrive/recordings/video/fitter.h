#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "selfdrive/recordings/video/converter.h"
#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// What a file says of a picture, beside its samples.
struct PictureTags {
  ColorSpace color;  // Of YUV.
  Orientation orientation;
  std::optional<Field> first_field;  // Of an interlaced picture.
  double pixel_aspect = 1;           // A stored pixel's width over its height.
};

// Makes decoded pictures the camera's: upright, progressive, and of its size, format and colours. A picture that is
// all that already is not copied. `name` is what messages call a picture.
class PictureFitter {
 public:
  explicit PictureFitter(VideoOptions options);

  // Throws InputError unless such a picture is within the limits, and fits the camera or may be scaled to.
  void check_size(Size stored, const PictureTags& tags, std::string_view name);

  Frame fit(Frame picture, const PictureTags& tags, std::string_view name);
  // Takes the colours from the frame's own tags. Throws InputError for HDR, and for 16 bits of which few are used.
  Frame fit(const std::shared_ptr<const AVFrame>& picture, PictureTags tags, std::string_view name);

 private:
  Orientation orientation_of(const PictureTags& tags) const;
  ColorSpace color_of(const AVFrame& frame, std::string_view name) const;
  PixelFormat format_between(const AVFrame& frame, const PictureTags& tags) const;
  Frame to_eight_bits(const AVFrame& frame, std::string_view name);

  VideoOptions options_;
  Converter converter_;
  std::optional<int> bits_;  // How many of 16 are in use.
  bool told_of_stretch_ = false;
};

}  // namespace camwarp
