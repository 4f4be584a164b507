#include "common/frame_layout.h"

#include <algorithm>

#include "common/error.h"

namespace camwarp {
namespace {

Size size_of_channel(Size size, Subsampling subsampling) {
  return {(size.width + subsampling.across - 1) / subsampling.across,
          (size.height + subsampling.down - 1) / subsampling.down};
}

// The last channel in a plane is its coarsest: rows, and tiles, are whole numbers of its steps.
int coarsest_channel(const PixelFormatInfo& info, int plane) {
  int channel = info.channel_count() - 1;
  while (channel > 0 && info.channels[channel].plane != plane) --channel;
  return channel;
}

}  // namespace

FrameLayout FrameLayout::packed(Size size, PixelFormat format, size_t stride) {
  const PixelFormatInfo& info = info_of(format);
  FrameLayout layout{.size = size, .format = format};
  size_t offset = 0;
  for (int plane = 0; plane < layout.plane_count(); ++plane) {
    const size_t in_proportion = stride * info.channels[plane].step / info.chroma.across;
    const size_t padded = plane == 0 ? stride : std::max(in_proportion, layout.row_bytes(plane));
    layout.planes[plane] = {offset, stride == 0 ? layout.row_bytes(plane) : padded};
    offset += layout.planes[plane].stride * layout.rows(plane);
  }
  return layout;
}

int FrameLayout::plane_count() const {
  return std::ranges::max(info_of(format).channels, {}, &ChannelPlace::plane).plane + 1;
}

int FrameLayout::rows(int plane) const {
  const PixelFormatInfo& info = info_of(format);
  return size_of_channel(size, info.subsampling(coarsest_channel(info, plane))).height;
}

size_t FrameLayout::row_bytes(int plane) const {
  const PixelFormatInfo& info = info_of(format);
  const int coarsest = coarsest_channel(info, plane);
  return static_cast<size_t>(size_of_channel(size, info.subsampling(coarsest)).width) * info.channels[coarsest].step;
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
  const PixelFormatInfo& info = info_of(format);
  if (region.x % info.chroma.across != 0 || region.y % info.chroma.down != 0) {
    refuse("a region must start at even {}, where a chroma sample starts, not at ({}, {})",
           info.chroma.down == 1 ? "x" : "x and y", region.x, region.y);
  }
  FrameLayout part = *this;
  part.size = region.size;
  for (int plane = 0; plane < plane_count(); ++plane) {
    const int coarsest = coarsest_channel(info, plane);
    const auto [across, down] = info.subsampling(coarsest);
    part.planes[plane].offset +=
        region.y / down * planes[plane].stride + static_cast<size_t>(region.x / across) * info.channels[coarsest].step;
  }
  return part;
}

ChannelLayout::ChannelLayout(const FrameLayout& frame, int channel) {
  const PixelFormatInfo& info = info_of(frame.format);
  const ChannelPlace& place = info.channels[channel];
  const PlaneLayout& plane = frame.planes[place.plane];
  offset = static_cast<uint32_t>(plane.offset + place.offset);
  stride = static_cast<uint32_t>(plane.stride);
  step = place.step;
  plane_end =
      static_cast<uint32_t>(plane.offset + plane.stride * (frame.rows(place.plane) - 1) + frame.row_bytes(place.plane));
  size = size_of_channel(frame.size, info.subsampling(channel));
}

}  // namespace camwarp
