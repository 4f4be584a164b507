#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "common/frame.h"

namespace camwarp {

// Decodes with libjpeg-turbo's defaults, as Pillow and OpenCV do, to packed RGB, or mono for a grey file. EXIF is not
// applied. `check_size` may throw before any memory is taken. Throws DamagedVideo, with `name`, if any pixel is in
// doubt.
Frame decode_jpeg(std::span<const uint8_t> bytes, std::string_view name, const std::function<void(Size)>& check_size);

}  // namespace camwarp
