#pragma once

#include <memory>

#include "selfdrive/recordings/picture.h"
#include "transforms/geometry/camera.h"

struct AVFrame;

namespace camwarp {

// Changes the size, format and colours of pictures. What needs filtering is left to libswscale, in its bit-exact mode.
class Converter {
 public:
  // `siting` is where chroma lies, in what comes in and in what goes out.
  explicit Converter(ChromaSiting siting);
  Converter(Converter&&) noexcept;
  ~Converter();

  // The result has the same samples as `format`, and is `picture` itself if that will do. Colours are those of YUV.
  Frame convert(const Frame& picture, ColorSpace from, Size size, PixelFormat format, ColorSpace to);

  // A decoder's picture, in any of FFmpeg's formats, at its own size. YUV stays YUV in `color`, or becomes RGB.
  Frame convert(const AVFrame& picture, ColorSpace color, PixelFormat format);

 private:
  class Scalers;
  std::unique_ptr<Scalers> scalers_;
};

}  // namespace camwarp
