#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "transforms/geometry/camera.h"

namespace camwarp {

inline constexpr size_t kMaxCalibrationBytes = size_t{16} << 20;

// What a calibration file says of one camera.
struct CalibratedCamera {
  Lens lens;
  std::optional<Size> size;
  std::optional<Pose> pose;
  std::optional<Rect> crop;
  std::optional<Circle> crop_circle;
  bool is_part = false;  // Of the calibrated image, so its centre may lie anywhere.
  std::string doubt;     // For the user, about numbers that can hardly be meant.

  // Whether the lens's centre lies far from the middle of what the camera sees. False if the size is unknown.
  bool has_stray_center() const;

  // The same camera once its image is cut down to `part`.
  void cut_to(const Rect& part);
  // The same camera once its image is scaled about pixel edges to `new_size`.
  void scale_to(Size new_size, const Vec2& factor);
};

// The rig's answers to what a file may leave open.
struct CalibrationChoice {
  std::optional<LensModel> model;
  std::optional<std::string> camera;
  bool first_edition = false;  // Passes over what a rig of edition 0 did, so that its logs verify.
};

// Reads the formats of docs/calibration.md, told apart by their content. `name` is for messages. Throws InputError for
// a damaged file, or one that leaves open what `choice` does not settle.
CalibratedCamera read_calibration(std::string_view name, std::string_view text, const CalibrationChoice& choice);

}  // namespace camwarp
