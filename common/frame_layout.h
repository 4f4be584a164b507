#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "common/pixel_format.h"

namespace [[gnu::visibility("default")]] camwarp {

static_assert(sizeof(size_t) == 8, "camwarp needs a 64-bit build");

inline constexpr int kMaxSidePx = 16384;
inline constexpr size_t kMaxFrameBytes = size_t{1} << 30;
inline constexpr int kMaxCameras = 32;

struct Size {
  int width = 0;
  int height = 0;

  size_t area() const { return static_cast<size_t>(width) * static_cast<size_t>(height); }
  // The size of a 4:2:0 chroma plane.
  Size half() const { return {(width + 1) / 2, (height + 1) / 2}; }
  bool operator==(const Size&) const = default;
};

struct Rect {
  int x = 0;
  int y = 0;
  Size size;

  bool operator==(const Rect&) const = default;
};

// In bytes, from the start of the frame's buffer.
struct PlaneLayout {
  size_t offset = 0;
  size_t stride = 0;

  bool operator==(const PlaneLayout&) const = default;
};

// Where a frame's samples lie in one buffer.
struct FrameLayout {
  Size size;
  PixelFormat format = PixelFormat::kNv12;
  std::array<PlaneLayout, 3> planes{};
  // As the producer states them; unset, the rig says. Backends read only TensorFormat::color.
  std::optional<ColorMatrix> color_matrix;
  std::optional<ColorRange> color_range;

  // Planes back to back. With `stride`, that is the first plane's, and the others are padded in proportion, as in V4L2.
  static FrameLayout packed(Size size, PixelFormat format = PixelFormat::kNv12, size_t stride = 0);

  int plane_count() const;
  int rows(int plane) const;
  size_t row_bytes(int plane) const;
  // One past the last sample: the least length of a buffer that holds such a frame.
  size_t end() const;
  // Throws InputError unless the size is within the limits and every plane lies inside `buffer_bytes`.
  void check(size_t buffer_bytes) const;
  // The layout of one tile, in the same buffer. Throws InputError if it lies outside or splits a chroma sample.
  FrameLayout tile(const Rect& region) const;

  bool operator==(const FrameLayout&) const = default;
};

// Where one channel's samples lie in a frame's buffer, in bytes.
struct ChannelLayout {
  // `channel` is one of PixelFormatInfo::channels. The frame has passed FrameLayout::check().
  ChannelLayout(const FrameLayout& frame, int channel);

  uint32_t offset_of(int x, int y) const { return offset + y * stride + x * step; }

  uint32_t offset;
  uint32_t stride;
  uint32_t step;
  uint32_t plane_end;  // One past the last byte of the plane that holds the channel.
  Size size;
};

}  // namespace camwarp
