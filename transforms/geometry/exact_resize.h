#pragma once

#include <span>

#include "transforms/geometry/make_map.h"

namespace camwarp {

// Throws InputError unless this is a `resize` view of one camera that an exact resize can show.
Resize make_exact_resize(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling,
                         Size output_size);

// Where Pillow's NEAREST would read in place of the resize's filter. `map` already has its size.
void fill_nearest_reads(const Resize& resize, Size camera_size, GridMap& map);

}  // namespace camwarp
