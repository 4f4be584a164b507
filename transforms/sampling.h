#pragma once

// The definition of a bilinear read, shared by the reference and by the rare samples that no fast path takes.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/frame_buffer.h"
#include "common/frame_layout.h"
#include "transforms/reads.h"
#include "transforms/tensor_format.h"

namespace camwarp {

// Whether an output reads a camera as R, G and B. Mono is read as whatever the output holds.
constexpr bool reads_as_rgb(PixelFormat format, Layout layout) {
  const ColorModel model = info_of(format).model;
  return model == ColorModel::kRgb || (model == ColorModel::kMono && is_rgb(layout));
}

// Whether a camera in this format is read through Map::chroma.
constexpr bool reads_chroma_grid(PixelFormat format, Layout layout) {
  return halves_chroma(layout) || (is_rgb(layout) && !reads_as_rgb(format, layout));
}

// One camera's channels as an output reads them. Mono's R, G and B are the same bytes. Its U and V have a step of 0:
// they lie nowhere, and are kNoColor.
struct CameraChannels {
  bool as_rgb;
  std::array<ChannelLayout, 3> channels;
};
std::vector<CameraChannels> camera_channels(std::span<const FrameLayout> layouts, Layout output);

// The pixel that stands for `index` on an axis of `length` pixels, or -1 for the border value.
inline int apply_border(int index, int length, Border border) {
  if (index >= 0 && index < length) return index;
  const auto modulo = [index](int period) { return (index % period + period) % period; };
  switch (border) {
    case Border::kReplicate:
      return std::clamp(index, 0, length - 1);
    case Border::kReflect:
      return std::min(modulo(2 * length), 2 * length - 1 - modulo(2 * length));
    case Border::kReflect101:
      return length == 1 ? 0 : std::min(modulo(2 * length - 2), 2 * length - 2 - modulo(2 * length - 2));
    case Border::kWrap:
      return modulo(length);
    case Border::kConstant:
      break;
  }
  return -1;
}

inline uint8_t sample_bilinear(const uint8_t* frame, const ChannelLayout& channel, int32_t x32, int32_t y32,
                               Border border, uint8_t border_value) {
  const auto pixel = [&](int right, int down) -> int {
    const int x = apply_border((x32 >> 5) + right, channel.size.width, border);
    const int y = apply_border((y32 >> 5) + down, channel.size.height, border);
    return x < 0 || y < 0 ? border_value : channel.step == 0 ? kNoColor : frame[channel.offset_of(x, y)];
  };
  const int p = x32 & 31, q = y32 & 31;
  const int sum =
      (32 - p) * (32 - q) * pixel(0, 0) + p * (32 - q) * pixel(1, 0) + (32 - p) * q * pixel(0, 1) + p * q * pixel(1, 1);
  return static_cast<uint8_t>((sum + 512) >> 10);
}

// A position from 0 to the last pixel that reads the same value as `position32` on an axis of `length` pixels. There
// is none across a wrap's seam, or where the border value takes part.
inline std::optional<int32_t> position_inside(int32_t position32, int length, Border border) {
  const int fraction = position32 & 31;
  const int first = apply_border(position32 >> 5, length, border);
  const int second = fraction == 0 ? first : apply_border((position32 >> 5) + 1, length, border);
  if (first < 0 || second < 0 || std::abs(second - first) > 1) return std::nullopt;
  return 32 * first + fraction * (second - first);
}

// A bit for each side of a picture that a position lies so far beyond that it reads none of the picture's pixels.
inline int sides_beyond(int32_t x32, int32_t y32, Size size, int32_t margin32 = 0) {
  const auto beyond = [&](int32_t position32, int length) {
    return (position32 <= -32 - margin32 ? 1 : 0) | (position32 >= 32 * length + margin32 ? 2 : 0);
  };
  return beyond(x32, size.width) | beyond(y32, size.height) << 2;
}

// What every backend requires of make_plan()'s arguments and of start()'s. Both throw InputError.
void check_plan_inputs(const Reads& reads, std::span<const FrameLayout> layouts, const TensorFormat& format);
void check_buffers(std::span<const FrameLayout> layouts, const TensorFormat& format,
                   std::span<const FrameBuffer> frames, std::span<const uint8_t> tensor);

}  // namespace camwarp
