#pragma once

#include <vector>

#include "transforms/resize.h"
#include "transforms/tensor_format.h"

namespace camwarp {

// Defines the bytes of the exact resizes: the kept part of the scaled image, as R, G and B.
class ReferenceResize {
 public:
  ReferenceResize(const Resize& resize, const FrameLayout& layout, const TensorFormat& format);

  void scale(const uint8_t* frame);
  // A pixel of the scaled image, inside Resize::kept().
  Pixel at(int x, int y) const { return scaled_[static_cast<size_t>(y - kept_.y) * kept_.size.width + x - kept_.x]; }
  size_t bytes() const { return (narrowed_.size() + scaled_.size()) * sizeof(Pixel); }

 private:
  Pixel source_pixel(const uint8_t* frame, int x, int y) const;
  void scale_as_pillow(const uint8_t* frame);
  void scale_as_opencv(const uint8_t* frame);

  const Rect kept_;
  const PixelFormatInfo& info_;
  const std::array<ChannelLayout, 3> channels_;
  const ResizeRgbFromYuv rgb_from_yuv_;
  std::optional<PillowWeights> across_, down_;
  std::vector<LinearTaps> linear_across_, linear_down_;
  std::vector<Pixel> narrowed_;  // Pillow's image between its two passes.
  std::vector<Pixel> scaled_;
};

}  // namespace camwarp
