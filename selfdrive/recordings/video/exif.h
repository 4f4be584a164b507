#pragma once

#include <cstdint>
#include <span>

#include "selfdrive/recordings/picture.h"

namespace camwarp {

// The orientation in the EXIF of a JPEG, PNG, WebP or TIFF file. Upright where there is none that can be read.
Orientation exif_orientation(std::span<const uint8_t> file);

}  // namespace camwarp
