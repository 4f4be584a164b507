#include "transforms/sampling.h"

#include "common/error.h"

namespace camwarp {
namespace {

void check_grid(const GridMap& grid, Size size, size_t cameras) {
  const size_t samples = size.area();
  if ((samples != 0 && grid.size != size) || grid.camera.size() != samples || grid.x32.size() != samples ||
      grid.y32.size() != samples ||
      (!grid.first_tap.empty() && (grid.first_tap.size() != samples + 1 || grid.first_tap.back() > grid.taps.size()))) {
    refuse("the map does not have the {}x{} samples that the tensor format needs", size.width, size.height);
  }
  // Adding one turns kNoCamera into 0.
  uint8_t highest = 0;
  for (const uint8_t camera : grid.camera) highest = std::max(highest, static_cast<uint8_t>(camera + 1));
  if (highest > cameras || std::ranges::any_of(grid.taps, [&](const Tap& tap) { return tap.camera >= cameras; })) {
    refuse("the map reads more cameras than the {} whose layouts are given", cameras);
  }
}

void check_grid(const SeparableGrid& grid, Size size) {
  const auto fits = [](const AxisTaps& axis, int start, int length, int room) {
    return axis.taps >= 1 && axis.taps <= kMaxTapsPerAxis && start >= 0 && length >= 0 && length <= room - start &&
           axis.positions32.size() == static_cast<size_t>(length) * axis.taps;
  };
  if (grid.size != size || !fits(grid.columns, grid.seen.x, grid.seen.size.width, size.width) ||
      !fits(grid.rows, grid.seen.y, grid.seen.size.height, size.height)) {
    refuse("the map does not have the {}x{} samples that the tensor format needs", size.width, size.height);
  }
}

void check_format(PixelFormat made_for, PixelFormat given) {
  if (info_of(made_for).model != info_of(given).model || info_of(made_for).chroma != info_of(given).chroma) {
    refuse("a map that was made for {} frames cannot read {} ones; make it anew", name_of(made_for), name_of(given));
  }
}

void check_reads(const Map& map, std::span<const FrameLayout> layouts, const TensorFormat& format) {
  for (size_t camera = 0; camera < std::min(map.formats.size(), layouts.size()); ++camera) {
    check_format(map.formats[camera], layouts[camera].format);
  }
  check_grid(map.luma, format.size, layouts.size());
  if (std::ranges::any_of(layouts, [&](const FrameLayout& l) { return reads_chroma_grid(l.format, format.layout); })) {
    check_grid(map.chroma, format.chroma_grid(), layouts.size());
  }
}

void check_reads(const SeparableMap& map, std::span<const FrameLayout> layouts, const TensorFormat& format) {
  check_format(map.format, layouts[0].format);
  check_grid(map.luma, format.size);
  const bool has_chroma = reads_chroma_grid(map.format, format.layout);
  check_grid(map.chroma, has_chroma ? format.chroma_grid() : Size{});
  if (has_chroma && is_rgb(format.layout) && map.chroma.seen != map.luma.seen) {
    refuse("an RGB output sees luma and chroma in the same pixels");
  }
}

void check_reads(const Resize& resize, std::span<const FrameLayout>, const TensorFormat&) {
  const auto fits = [](int scaled, int offset, int start, int length) {
    return scaled >= 1 && scaled <= kMaxScaledSidePx && offset >= -kMaxScaledSidePx && offset <= kMaxScaledSidePx &&
           start >= 0 && length >= 0 && length <= scaled - start;
  };
  const auto [width, height] = resize.scaled_size;
  if (!fits(width, resize.offset_x, resize.shown.x, resize.shown.size.width) ||
      !fits(height, resize.offset_y, resize.shown.y, resize.shown.size.height)) {
    refuse("a resize to {}x{} at ({}, {}) is outside the limit of {} pixels", width, height, resize.offset_x,
           resize.offset_y, kMaxScaledSidePx);
  }
}

}  // namespace

std::vector<CameraChannels> camera_channels(std::span<const FrameLayout> layouts, Layout output) {
  std::vector<CameraChannels> cameras;
  for (const FrameLayout& layout : layouts) {
    CameraChannels camera = {reads_as_rgb(layout.format, output), {{{layout, 0}, {layout, 1}, {layout, 2}}}};
    if (info_of(layout.format).model == ColorModel::kMono && !camera.as_rgb) {
      for (ChannelLayout& chroma : std::span(camera.channels).last(2)) chroma.offset = chroma.stride = chroma.step = 0;
    }
    cameras.push_back(camera);
  }
  return cameras;
}

void check_plan_inputs(const Reads& reads, std::span<const FrameLayout> layouts, const TensorFormat& format) {
  format.check();
  const size_t most = std::holds_alternative<Map>(reads) ? kMaxCameras : 1;
  if (layouts.empty() || layouts.size() > most) {
    refuse("this output reads 1 to {} cameras, not {}", most, layouts.size());
  }
  for (const FrameLayout& layout : layouts) layout.check(kMaxFrameBytes);
  std::visit([&](const auto& kind) { check_reads(kind, layouts, format); }, reads);
}

void check_buffers(std::span<const FrameLayout> layouts, const TensorFormat& format,
                   std::span<const FrameBuffer> frames, std::span<const uint8_t> tensor) {
  if (frames.size() != layouts.size()) refuse("the plan reads {} cameras, not {}", layouts.size(), frames.size());
  for (size_t camera = 0; camera < frames.size(); ++camera) {
    if (!frames[camera].bytes.empty()) layouts[camera].check(frames[camera].bytes.size());
  }
  if (tensor.size() < format.frame_bytes()) {
    refuse("the tensor needs {} bytes but its buffer has {}", format.frame_bytes(), tensor.size());
  }
  if (reinterpret_cast<uintptr_t>(tensor.data()) % element_bytes(format.dtype) != 0) {
    refuse("a {} tensor's buffer must be aligned to {} bytes", name_of(format.dtype), element_bytes(format.dtype));
  }
}

}  // namespace camwarp
