#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>

#include "transforms/geometry/linear.h"

namespace camwarp {

enum class ViewType : uint8_t { kPinhole, kMatrix, kResize, kGround, kEquirect, kCylinder };
inline constexpr std::array<std::string_view, 6> kViewTypeNames = {"pinhole", "matrix",   "resize",
                                                                   "ground",  "equirect", "cylinder"};
enum class ViewFrame : uint8_t { kVehicle, kCamera };
inline constexpr std::array<std::string_view, 2> kViewFrameNames = {"vehicle", "camera"};
enum class Fit : uint8_t { kStretch, kCrop, kLetterbox };
inline constexpr std::array<std::string_view, 3> kFitNames = {"stretch", "crop", "letterbox"};
enum class Anchor : uint8_t { kCenter, kTopLeft };
inline constexpr std::array<std::string_view, 2> kAnchorNames = {"center", "top_left"};

constexpr std::string_view name_of(ViewType type) { return kViewTypeNames[static_cast<size_t>(type)]; }

// What each pixel of an output looks at. Every field names the types that read it.
struct View {
  ViewType type = ViewType::kResize;
  Vec2 focal_px = {1, 1};                                     // pinhole, cylinder
  Vec2 center_px = {0, 0};                                    // pinhole, cylinder, ground
  Vec3 rpy_deg = {0, 0, 0};                                   // pinhole, cylinder, equirect
  ViewFrame frame = ViewFrame::kVehicle;                      // pinhole, cylinder, equirect
  Mat3 camera_from_output = kIdentity;                        // matrix
  Fit fit = Fit::kStretch;                                    // resize
  Anchor anchor = Anchor::kCenter;                            // resize
  double metres_per_pixel = 1;                                // ground
  double radius_m = std::numeric_limits<double>::infinity();  // equirect
  Vec3 position_m = {0, 0, 0};                                // equirect: the centre of that sphere

  bool needs_lens() const { return type != ViewType::kMatrix && type != ViewType::kResize; }
  // Whether a new pose changes the map.
  bool follows_pose() const { return needs_lens() && frame == ViewFrame::kVehicle; }

  bool operator==(const View&) const = default;
};

}  // namespace camwarp
