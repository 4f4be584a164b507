#pragma once

#include <span>
#include <vector>

#include "common/frame.h"
#include "transforms/geometry/camera.h"

namespace camwarp {

// Red discs lie on the road at x = n * kMarkSpacingM, y = +-kMarkOffsetM, with the vehicle at the origin at time 0.
inline constexpr double kMarkSpacingM = 4;
inline constexpr double kMarkOffsetM = 2.6;

// A camera, and where its image lies in the frame.
struct SceneCamera {
  CameraModel model;
  Rect region;
};

// A drive along a straight road of three lanes, as the cameras that share one frame see it.
class SceneRenderer {
 public:
  // A camera with no lens gets a field of 60 degrees, and one that is not above the ground is put 1.22 m above it.
  // What no camera sees is black.
  SceneRenderer(Size frame_size, std::span<const SceneCamera> cameras);

  // Packed 8-bit RGB.
  Frame frame(double time_s) const;

 private:
  // A pixel that shows the ground, which alone moves.
  struct GroundPixel {
    uint32_t index;
    float x_m, y_m;
    float blur_x_m, blur_y_m;  // The pixel's size there.
    float light;               // Below 1 in a car's shadow.
    float haze;
  };

  void add_camera(CameraModel camera, const Rect& region);

  Size size_;
  std::vector<uint8_t> still_;
  std::vector<GroundPixel> ground_;
};

}  // namespace camwarp
