#include "transforms/map_sampler.h"

#include <algorithm>

namespace camwarp {
namespace {

bool is_seen(MapSampler::Frames frames, uint8_t camera) { return camera != kNoCamera && !frames[camera].bytes.empty(); }

}  // namespace

MapSampler::MapSampler(Map map, std::span<const FrameLayout> layouts, const TensorFormat& format)
    : map_(std::move(map)),
      cameras_(camera_channels(layouts, format.layout)),
      border_yuv_(format.border_yuv()),
      border_rgb_(format.border_rgb()),
      rgb_from_yuv_(format.color),
      yuv_from_rgb_(format.color) {}

std::optional<Pixel> MapSampler::rgb(Frames frames, size_t index) const {
  if (!is_seen(frames, map_.luma.camera[index])) return std::nullopt;
  if (reads_only_rgb(map_.luma, index)) return blend_rgb(frames, map_.luma, index);
  return rgb_from_yuv_(blend(frames, map_.luma, index, false, 0), blend(frames, map_.chroma, index, false, 1),
                       blend(frames, map_.chroma, index, false, 2));
}

std::optional<uint8_t> MapSampler::yuv(Frames frames, int channel, size_t index) const {
  const GridMap& grid = channel == 0 ? map_.luma : map_.chroma;
  if (!is_seen(frames, grid.camera[index])) return std::nullopt;
  if (!reads_only_rgb(grid, index)) return blend(frames, grid, index, false, channel);
  const auto [red, green, blue] = blend_rgb(frames, grid, index);
  return yuv_from_rgb_(red, green, blue)[channel];
}

bool MapSampler::reads_only_rgb(const GridMap& grid, size_t index) const {
  return cameras_[grid.camera[index]].as_rgb &&
         std::ranges::all_of(grid.taps_of(index), [&](const Tap& tap) { return cameras_[tap.camera].as_rgb; });
}

uint8_t MapSampler::read(Frames frames, const Tap& tap, bool as_rgb, int channel) const {
  if (!is_seen(frames, tap.camera)) return (as_rgb ? border_rgb_ : border_yuv_)[channel];
  const CameraChannels& camera = cameras_[tap.camera];
  const auto own = [&](int c) {
    return sample_bilinear(frames[tap.camera].bytes.data(), camera.channels[c], tap.x32, tap.y32, map_.border,
                           (camera.as_rgb ? border_rgb_ : border_yuv_)[c]);
  };
  return camera.as_rgb == as_rgb ? own(channel) : yuv_from_rgb_(own(0), own(1), own(2))[channel];
}

uint8_t MapSampler::blend(Frames frames, const GridMap& grid, size_t index, bool as_rgb, int channel) const {
  const std::span<const Tap> taps = grid.taps_of(index);
  if (taps.empty() || !is_seen(frames, grid.camera[index])) return read(frames, grid.own_tap(index), as_rgb, channel);
  int sum = kBlendWeightSum / 2;
  for (const Tap& tap : taps) sum += tap.weight * read(frames, tap, as_rgb, channel);
  return static_cast<uint8_t>(sum >> kBlendShift);
}

Pixel MapSampler::blend_rgb(Frames frames, const GridMap& grid, size_t index) const {
  return {blend(frames, grid, index, true, 0), blend(frames, grid, index, true, 1),
          blend(frames, grid, index, true, 2)};
}

}  // namespace camwarp
