#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace camwarp {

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

enum class PixelFormat : uint8_t { kNv12, kNv21, kI420 };
inline constexpr std::array<std::string_view, 3> kPixelFormatNames = {"nv12", "nv21", "i420"};

// In bytes, from the start of the frame's buffer.
struct PlaneLayout {
  size_t offset = 0;
  size_t stride = 0;

  bool operator==(const PlaneLayout&) const = default;
};

// Where a 4:2:0 frame's samples lie in one buffer.
struct FrameLayout {
  Size size;
  PixelFormat format = PixelFormat::kNv12;
  // Y, then interleaved chroma; for I420: Y, U, V.
  std::array<PlaneLayout, 3> planes{};

  // Planes back to back, without padding.
  static FrameLayout packed(Size size, PixelFormat format = PixelFormat::kNv12);

  int plane_count() const { return format == PixelFormat::kI420 ? 3 : 2; }
  int rows(int plane) const { return plane == 0 ? size.height : size.half().height; }
  size_t row_bytes(int plane) const;
  // One past the last sample: the least length of a buffer that holds such a frame.
  size_t end() const;
  // Throws InputError unless the size is within the limits and every plane lies inside `buffer_bytes`.
  void check(size_t buffer_bytes) const;
  // The layout of one tile, in the same buffer. Throws InputError if it lies outside or starts at an odd pixel.
  FrameLayout tile(const Rect& region) const;

  bool operator==(const FrameLayout&) const = default;
};

// A borrowed frame buffer, laid out as some FrameLayout says. Empty where a camera has no frame.
struct FrameBuffer {
  std::span<const uint8_t> bytes;
  // Non-zero for long-lived memory such as a ring slot, which a GPU then imports once. One id must never stand for
  // two mappings: take it from new_buffer_id(), and call Backend::forget_buffers() before unmapping.
  uint64_t id = 0;
  // The dma-buf behind `bytes`, if there is one. GPUs import that, never its mapping.
  int dma_buf_fd = -1;
};

uint64_t new_buffer_id();

}  // namespace camwarp
