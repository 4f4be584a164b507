#pragma once

// Work on whole frames, in any pixel format. Integer arithmetic: the same bytes on every machine.

#include <cstdint>
#include <span>
#include <vector>

#include "common/frame.h"
#include "transforms/color.h"

namespace camwarp {

// Whether two formats hold the same samples, and differ only in where they put them.
constexpr bool same_samples(PixelFormat a, PixelFormat b) {
  return info_of(a).model == info_of(b).model && info_of(a).chroma == info_of(b).chroma;
}

// The frame as FrameLayout::packed(frame.layout.size, format), which has the same samples.
std::vector<uint8_t> packed_bytes(const Frame& frame, PixelFormat format = PixelFormat::kNv12);

// Copies between two layouts of one size that have the same samples, and throws std::invalid_argument for others.
// Padding is neither read nor written. Alpha that the source lacks is 255.
void copy_frame(const FrameLayout& from, std::span<const uint8_t> source, const FrameLayout& to,
                std::span<uint8_t> target);

// These return packed frames.

// A YUV frame's colours in another matrix or range.
Frame recolor(const Frame& picture, ColorSpace from, ColorSpace to);

// Any frame in a `format` that is not YUV. Chroma is repeated, and grey is full-range luma. `color` is that of YUV.
Frame without_yuv(const Frame& picture, ColorSpace color, PixelFormat format);

// How a stored picture comes upright: rows and columns change places, and then it is mirrored.
struct Orientation {
  bool transpose = false;
  bool mirror_x = false;
  bool mirror_y = false;

  Size of(Size stored) const { return transpose ? Size{stored.height, stored.width} : stored; }
  bool operator==(const Orientation&) const = default;
};

// False where chroma samples would come to cover other pixels.
bool can_turn(const FrameLayout& layout, Orientation orientation);
Frame turned(const Frame& picture, Orientation orientation);

enum class Field : uint8_t { kTop, kBottom };

// One field of an interlaced picture. Each row of the other becomes the mean of its neighbours.
Frame only_field(const Frame& picture, Field field);

}  // namespace camwarp
