#pragma once

#include <vector>

#include "transforms/geometry/make_map.h"

namespace camwarp {

// How an output's cameras share it, pixel by pixel. Masks have bit c for the output's camera c.
struct StitchMaps {
  Size size;
  int cameras = 0;
  // (cameras, height, width, 2): x and y in the camera, mirrored back inside for padding; -1 where unseen.
  std::vector<float> coordinates;
  std::vector<float> score;     // (cameras, height, width): the cosine of the angle from the axis; -1 where unseen.
  std::vector<uint32_t> valid;  // (height, width): the cameras that see the pixel inside their image.
  std::vector<uint8_t> camera_index;  // (height, width): the one that is sampled, or kNoCamera.
  // (height, width): the cameras that miss the pixel by at most `padding_px` of their own pixels. For a circular
  // fisheye: its valid area dilated by `padding_px` output pixels, less that area.
  std::vector<uint32_t> padding;
};

// Throws InputError, before allocating, if the maps would take more than `max_bytes`.
StitchMaps make_stitch_maps(std::span<const CameraModel> cameras, const View& view, Size size, int padding_px,
                            size_t max_bytes = std::numeric_limits<size_t>::max());

// Gives each pixel the bits of all pixels within `radius` across and down.
std::vector<uint32_t> dilated(std::vector<uint32_t> mask, Size size, int radius);

}  // namespace camwarp
