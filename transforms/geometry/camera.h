#pragma once

#include <optional>

#include "common/frame_layout.h"
#include "transforms/geometry/lens.h"
#include "transforms/geometry/pose.h"

namespace [[gnu::visibility("default")]] camwarp {

enum class ChromaSiting : uint8_t { kCenter, kLeft, kTopLeft };
inline constexpr std::array<std::string_view, 3> kChromaSitingNames = {"center", "left", "top_left"};

// Where chroma sample (0, 0) sits, in luma pixels.
constexpr Vec2 chroma_origin_px(ChromaSiting siting) {
  return {siting == ChromaSiting::kCenter ? 0.5 : 0.0, siting == ChromaSiting::kTopLeft ? 0.0 : 0.5};
}

struct Circle {
  Vec2 center_px = {0, 0};
  double radius_px = 0;

  bool operator==(const Circle&) const = default;
};

// All that geometry knows of a camera. Pixels are those of the camera's own image, also where that is a tile.
struct CameraModel {
  Size size;
  std::optional<Lens> lens;  // `matrix` and `resize` views need none.
  Pose pose;
  ChromaSiting chroma_siting = ChromaSiting::kCenter;
  // The camera sees nothing outside these.
  std::optional<Rect> crop;
  std::optional<Circle> crop_circle;

  bool operator==(const CameraModel&) const = default;
};

}  // namespace camwarp
