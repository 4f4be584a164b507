#pragma once

#include <optional>
#include <span>
#include <vector>

#include "transforms/sampling.h"

namespace camwarp {

// Defines the bytes of a map's samples, one at a time. A sample that shows no picture is std::nullopt.
//
// A sample is read and blended as R, G and B if all its cameras are read so, and otherwise as Y, U and V. Only then is
// it converted to what the output holds.
class MapSampler {
 public:
  using Frames = std::span<const FrameBuffer>;

  MapSampler(Map map, std::span<const FrameLayout> layouts, const TensorFormat& format);

  // A pixel of an RGB output.
  std::optional<Pixel> rgb(Frames frames, size_t index) const;
  // A sample of the Y, U or V grid of any other output.
  std::optional<uint8_t> yuv(Frames frames, int channel, size_t index) const;

  size_t bytes() const { return map_.bytes(); }

 private:
  bool reads_only_rgb(const GridMap& grid, size_t index) const;
  uint8_t read(Frames frames, const Tap& tap, bool as_rgb, int channel) const;
  uint8_t blend(Frames frames, const GridMap& grid, size_t index, bool as_rgb, int channel) const;
  Pixel blend_rgb(Frames frames, const GridMap& grid, size_t index) const;

  Map map_;
  std::vector<CameraChannels> cameras_;
  Pixel border_yuv_, border_rgb_;
  RgbFromYuv rgb_from_yuv_;
  YuvFromRgb yuv_from_rgb_;
};

}  // namespace camwarp
