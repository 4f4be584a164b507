#include "common/frame.h"

#include <algorithm>
#include <atomic>

#include "common/error.h"

namespace camwarp {

FrameLayout FrameLayout::packed(Size size, PixelFormat format) {
  FrameLayout layout{.size = size, .format = format};
  size_t offset = 0;
  for (int plane = 0; plane < layout.plane_count(); ++plane) {
    layout.planes[plane] = {offset, layout.row_bytes(plane)};
    offset += layout.row_bytes(plane) * layout.rows(plane);
  }
  return layout;
}

size_t FrameLayout::row_bytes(int plane) const {
  if (plane == 0) return size.width;
  return static_cast<size_t>(size.half().width) * (format == PixelFormat::kI420 ? 1 : 2);
}

size_t FrameLayout::end() const {
  size_t last = 0;
  for (int plane = 0; plane < plane_count(); ++plane) {
    last = std::max(last, planes[plane].offset + planes[plane].stride * (rows(plane) - 1) + row_bytes(plane));
  }
  return last;
}

void FrameLayout::check(size_t buffer_bytes) const {
  if (std::min(size.width, size.height) < 1 || std::max(size.width, size.height) > kMaxSidePx) {
    refuse("a frame of {}x{} is outside the limits: each side must be 1 to {}", size.width, size.height, kMaxSidePx);
  }
  for (int plane = 0; plane < plane_count(); ++plane) {
    const auto [offset, stride] = planes[plane];
    if (stride < row_bytes(plane)) {
      refuse("plane {} has a stride of {} bytes but its rows are {} bytes long", plane, stride, row_bytes(plane));
    }
    if (std::max(offset, stride) > kMaxFrameBytes) {
      refuse("plane {} (offset {}, stride {}) is past the limit of {} bytes a frame", plane, offset, stride,
             kMaxFrameBytes);
    }
  }
  if (end() > kMaxFrameBytes) refuse("a frame of {} bytes is past the limit of {}", end(), kMaxFrameBytes);
  if (end() > buffer_bytes) {
    refuse("a {}x{} frame with these strides and offsets needs {} bytes but its buffer has {}", size.width, size.height,
           end(), buffer_bytes);
  }
}

FrameLayout FrameLayout::tile(const Rect& region) const {
  if (std::min(region.x, region.y) < 0 || std::min(region.size.width, region.size.height) < 1 ||
      region.size.width > size.width - region.x || region.size.height > size.height - region.y) {
    refuse("the region [{}, {}, {}, {}] does not lie inside the {}x{} frame", region.x, region.y, region.size.width,
           region.size.height, size.width, size.height);
  }
  if (region.x % 2 != 0 || region.y % 2 != 0) {
    refuse("a region must start at even x and y, where a chroma sample starts, not at ({}, {})", region.x, region.y);
  }
  FrameLayout part = *this;
  part.size = region.size;
  part.planes[0].offset += region.y * planes[0].stride + region.x;
  for (int plane = 1; plane < plane_count(); ++plane) {
    part.planes[plane].offset += region.y / 2 * planes[plane].stride + region.x / (plane_count() - 1);
  }
  return part;
}

uint64_t new_buffer_id() {
  static std::atomic<uint64_t> last;
  return ++last;
}

}  // namespace camwarp
