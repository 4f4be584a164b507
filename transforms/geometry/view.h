#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "common/frame_layout.h"
#include "transforms/geometry/linear.h"

namespace [[gnu::visibility("default")]] camwarp {

enum class ViewType : uint8_t { kPinhole, kMatrix, kResize, kGround, kEquirect, kCylinder };
inline constexpr std::array<std::string_view, 6> kViewTypeNames = {"pinhole", "matrix",   "resize",
                                                                   "ground",  "equirect", "cylinder"};
enum class ViewFrame : uint8_t { kVehicle, kCamera };
inline constexpr std::array<std::string_view, 2> kViewFrameNames = {"vehicle", "camera"};
enum class Fit : uint8_t { kStretch, kCrop, kLetterbox };
inline constexpr std::array<std::string_view, 3> kFitNames = {"stretch", "crop", "letterbox"};
enum class Anchor : uint8_t { kCenter, kTopLeft, kBottom };  // kBottom is centred sideways.
inline constexpr std::array<std::string_view, 3> kAnchorNames = {"center", "top_left", "bottom"};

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
  std::optional<Size> scaled_size;                            // resize: in place of `fit`
  std::optional<std::array<int, 2>> offset_px;                // resize: in place of `anchor`
  bool flip = false;                                          // resize: then mirrors the output left to right
  double rotate_deg = 0;                                      // resize: then turns it anticlockwise about its centre
  double metres_per_pixel = 1;                                // ground
  double radius_m = std::numeric_limits<double>::infinity();  // equirect
  Vec3 position_m = {0, 0, 0};                                // equirect: the centre of that sphere

  bool needs_lens() const { return type != ViewType::kMatrix && type != ViewType::kResize; }
  bool is_curved() const { return type == ViewType::kEquirect || type == ViewType::kCylinder; }
  // Whether a new pose changes the map.
  bool follows_pose() const { return needs_lens() && frame == ViewFrame::kVehicle; }
  // Throws InputError if the view belongs to one camera and there are more.
  void check_camera_count(size_t cameras) const;

  bool operator==(const View&) const = default;
};

// Where the whole scaled image lies in the output of a `resize` view, before `flip` and `rotate_deg`: on whole pixels,
// as resizing and then padding or cropping would put it. x and y are negative where it is cropped.
Rect place_image(const View& view, Size camera_size, Size output_size);

// Takes an output pixel of a `resize` view to where it lay before `flip` and `rotate_deg`. What this puts outside the
// output was cropped before it was turned, and shows no picture.
Mat3 placed_from_output(const View& view, Size output_size);

}  // namespace camwarp
