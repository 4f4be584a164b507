#pragma once

#include <string>
#include <string_view>

#include "msgs/messages.h"

namespace camwarp {

// A calibration as it is kept between runs.
struct SavedCalibration {
  Calibration calibration;
  uint64_t fingerprint = 0;  // Of the camera's entry in the rig when it was made.

  std::string to_text() const;
  // The camera's name is left empty. Throws InputError for text that is damaged, or of a later version.
  static SavedCalibration from_text(std::string_view text);
};

}  // namespace camwarp
