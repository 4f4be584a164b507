#pragma once

#include "selfdrive/rig/calibration_file.h"
#include "selfdrive/rig/document.h"

namespace camwarp {

// One camera of a file. It is read only if chosen, so a fault in another camera's entry does not matter.
struct CalibrationEntry {
  std::vector<std::string> names;  // What `camera:` may call it; messages show the first.
  std::function<CalibratedCamera()> read;
};
using CalibrationEntries = std::vector<CalibrationEntry>;

// Each gives no entries for a file that is not of its kind.
CalibrationEntries entries_of_document(const Node& root, std::optional<LensModel> model);
CalibrationEntries entries_of_kitti(std::string_view name, std::string_view text);
CalibrationEntries entries_of_hugin(std::string_view name, std::string_view text);

// From a 3x3 camera matrix. Throws InputError if it is not one.
Lens lens_from_matrix(const Mat3& matrix);

}  // namespace camwarp
