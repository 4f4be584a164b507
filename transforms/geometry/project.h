#pragma once

#include <span>
#include <vector>

#include "transforms/geometry/camera.h"
#include "transforms/geometry/view.h"

// From the vehicle's frame into an output of `size`: the opposite way to a map.
namespace [[gnu::visibility("default")]] camwarp {

// An output as a pinhole camera, in its own pixels.
struct ViewMatrices {
  Mat3 intrinsics{};           // Its last row is 0, 0, 1. It holds a flip or a turn of the picture too.
  Mat4 vehicle_from_camera{};  // That camera's optical axes and position.
  Mat4 image_from_vehicle{};   // Takes (x, y, z, 1) to (u d, v d, d, 1), where d is the depth.
};

// Whether the view is a pinhole camera. Poses play no part.
bool has_matrices(std::span<const CameraModel> cameras, const View& view);
// Throws InputError, saying what would do, if it is not.
void check_has_matrices(std::span<const CameraModel> cameras, const View& view);
// Throws as check_has_matrices() does, and otherwise allocates nothing. All zeros for a `ground` view whose camera is
// not above the ground.
ViewMatrices view_matrices(std::span<const CameraModel> cameras, const View& view, Size size);

// Where the output shows each point, as (u, v, depth in metres); NaN where it does not show it. Depth is along the
// view's axis, from the axis of a `cylinder`, and from the camera in an `equirect`. Throws InputError if a camera has
// no lens.
std::vector<Vec3> project_points(std::span<const CameraModel> cameras, const View& view, Size size,
                                 std::span<const Vec3> points_m);

// Whether any pixel shows a camera's image. It takes microseconds when much of the output does, and tries at most
// 256 by 256 of its pixels.
bool shows_picture(std::span<const CameraModel> cameras, const View& view, Size size);

}  // namespace camwarp
