#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "common/dtype.h"
#include "common/frame_layout.h"
#include "transforms/color.h"

namespace [[gnu::visibility("default")]] camwarp {

enum class Layout : uint8_t { kYuv6, kNv12, kI420, kY, kRgbChw, kRgbHwc, kBgrChw, kBgrHwc };
inline constexpr std::array<std::string_view, 8> kLayoutNames = {"yuv6",    "nv12",    "i420",    "y",
                                                                 "rgb_chw", "rgb_hwc", "bgr_chw", "bgr_hwc"};

constexpr std::string_view name_of(Layout layout) { return kLayoutNames[static_cast<size_t>(layout)]; }
constexpr bool is_bgr(Layout layout) { return layout == Layout::kBgrChw || layout == Layout::kBgrHwc; }
constexpr bool is_channels_last(Layout layout) { return layout == Layout::kRgbHwc || layout == Layout::kBgrHwc; }
constexpr bool is_rgb(Layout layout) { return layout == Layout::kRgbChw || is_bgr(layout) || is_channels_last(layout); }
constexpr bool halves_chroma(Layout layout) {
  return layout == Layout::kYuv6 || layout == Layout::kNv12 || layout == Layout::kI420;
}

// A byte v of channel c stands for (v / divisor - mean[c]) / std[c].
struct Normalization {
  double divisor = 1;
  std::array<double, 3> mean = {0, 0, 0};
  std::array<double, 3> std = {1, 1, 1};
  bool in_float32 = false;  // Each step is rounded to float32, as in torch and NumPy, and not only the result.

  bool operator==(const Normalization&) const = default;
};

// int8 stores round(value / scale) + zero_point, ties to even, saturated.
struct Quantization {
  double scale = 1;
  int zero_point = -128;

  bool operator==(const Quantization&) const = default;
};

// How one frame of an output is stored. Per-channel values are in the tensor's own order: Y U V, R G B or B G R.
struct TensorFormat {
  Size size;
  Layout layout = Layout::kYuv6;
  DType dtype = DType::kUint8;
  // Of YUV cameras and of YUV layouts, which keep it.
  ColorSpace color;
  std::array<uint8_t, 3> border_value = {0, 128, 128};
  Normalization normalize;  // Not for uint8.
  Quantization quantize;    // For int8 alone.
  // What shows no picture holds the value 0 instead of the normalised border_value.
  bool pad_after_normalize = false;

  // Throws InputError for a size the layout cannot have, or a normalisation that is not finite.
  void check() const;
  // Of one frame, or of `history` frames joined (0: the output has no history).
  std::vector<int64_t> shape(int history = 0) const;
  size_t frame_bytes() const;
  int channels() const { return layout == Layout::kY ? 1 : 3; }
  // Where chroma is sampled: half the size for YUV layouts, the full size for RGB, nowhere for `y`.
  Size chroma_grid() const;
  // Where sample (x, y) of a channel's grid lies in one frame, in elements.
  size_t element_index(int channel, int x, int y) const;
  // What a tap outside the picture reads, in a camera that is read as Y, U and V, or as R, G and B.
  Pixel border_yuv() const;
  Pixel border_rgb() const;
  // By channel, the bits stored where no picture is shown.
  std::array<uint32_t, 3> padding() const;
  // The bits stored for each byte value of a channel, in the low element_bytes(dtype) bytes.
  std::array<uint32_t, 256> table(int channel) const;
  // The same for every channel; those that the layout lacks are zero.
  std::array<std::array<uint32_t, 256>, 3> tables() const;

  bool operator==(const TensorFormat&) const = default;
};

// The default border_value: 0 0 0 for RGB layouts, otherwise black in the cameras' range.
std::array<uint8_t, 3> black(Layout layout, ColorSpace color);

// Writes one frame as entry `index` of a tensor of `count` history entries. An empty `frame` writes zeros.
void place_history_entry(const TensorFormat& format, std::span<const uint8_t> frame, int index, int count,
                         std::span<uint8_t> tensor);

// Entry `index` of a tensor of `count` entries as a picture to look at: packed 8-bit RGB of `format.size`.
std::vector<uint8_t> decode_to_rgb(const TensorFormat& format, std::span<const uint8_t> tensor, int index = 0,
                                   int count = 1);

}  // namespace camwarp
