#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/frame.h"
#include "transforms/color.h"

namespace camwarp {

// The same samples as FrameLayout::packed(frame.layout.size, format).
std::vector<uint8_t> packed_bytes(const Frame& frame, PixelFormat format = PixelFormat::kNv12);

// Copies the samples between two layouts of one size, in any two formats. Padding is neither read nor written.
void copy_frame(const FrameLayout& from, std::span<const uint8_t> source, const FrameLayout& to,
                std::span<uint8_t> target);

// The same colours in another matrix or range, as packed I420. Integer arithmetic: the same bytes on every machine.
Frame recolor(const Frame& picture, ColorSpace from, ColorSpace to);

}  // namespace camwarp
