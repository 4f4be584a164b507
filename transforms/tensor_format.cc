#include "transforms/tensor_format.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <map>

#include "common/error.h"

namespace camwarp {
namespace {

constexpr double kLargestFloat16 = 65504;

double normalized(const Normalization& normalize, int channel, int byte) {
  const double scaled = byte / normalize.divisor, mean = normalize.mean[channel], deviation = normalize.std[channel];
  if (!normalize.in_float32) return (scaled - mean) / deviation;
  return (static_cast<float>(scaled) - static_cast<float>(mean)) / static_cast<float>(deviation);
}

// Rounds once, ties to even. `value` is within float16's range. Libraries convert from float, which rounds twice, and
// GCC 11 has no _Float16 on x86.
uint32_t float16_bits(double value) {
  const int exponent = value == 0 ? -14 : std::max(std::ilogb(value), -14);
  const auto significand = static_cast<uint32_t>(std::nearbyint(std::ldexp(std::abs(value), 10 - exponent)));
  return (std::signbit(value) ? 0x8000 : 0) | (((exponent + 14) << 10) + significand);
}

uint32_t stored_bits(const TensorFormat& format, double value) {
  const auto [scale, zero_point] = format.quantize;
  switch (format.dtype) {
    case DType::kUint8:
      return static_cast<uint8_t>(value);
    case DType::kInt8:
      return static_cast<uint8_t>(
          static_cast<int>(std::clamp(std::nearbyint(value / scale) + zero_point, -128.0, 127.0)));
    case DType::kFloat16:
      return float16_bits(value);
    case DType::kFloat32:
      break;
  }
  return std::bit_cast<uint32_t>(static_cast<float>(value));
}

// Where one element of a frame lies in a tensor of `count` history entries.
size_t history_index(const TensorFormat& format, size_t element, int entry, int count) {
  if (is_channels_last(format.layout)) return (element / 3 * count + entry) * 3 + element % 3;
  return format.frame_bytes() / element_bytes(format.dtype) * entry + element;
}

template <size_t kPixelBytes>
void scatter_pixels(std::span<const uint8_t> frame, size_t pixels, int index, int count, uint8_t* tensor) {
  static constexpr std::array<uint8_t, kPixelBytes> kZeros{};
  for (size_t pixel = 0; pixel < pixels; ++pixel) {
    const uint8_t* source = frame.empty() ? kZeros.data() : &frame[pixel * kPixelBytes];
    std::memcpy(tensor + (pixel * count + index) * kPixelBytes, source, kPixelBytes);
  }
}

}  // namespace

void TensorFormat::check() const {
  if (std::min(size.width, size.height) < 1 || std::max(size.width, size.height) > kMaxSidePx) {
    refuse("a size of {}x{} is outside the limits: each side must be 1 to {}", size.width, size.height, kMaxSidePx);
  }
  if (halves_chroma(layout) && (size.width % 2 != 0 || size.height % 2 != 0)) {
    refuse("layout {} halves chroma, so it needs an even width and height, not {}x{}", name_of(layout), size.width,
           size.height);
  }
  if (dtype == DType::kUint8 && normalize != Normalization{.in_float32 = normalize.in_float32}) {
    refuse("uint8 cannot hold normalised values; choose dtype float32, float16 or int8");
  }
  if (!(quantize.scale > 0) || !std::isfinite(quantize.scale) || quantize.zero_point < -128 ||
      quantize.zero_point > 127) {
    refuse("int8 needs a scale above 0 and a zero point from -128 to 127, not {} and {}", quantize.scale,
           quantize.zero_point);
  }
  const double largest = dtype == DType::kFloat16 ? kLargestFloat16 : std::numeric_limits<float>::max();
  for (int channel = 0; channel < channels(); ++channel) {
    for (const int byte : {0, 255}) {
      if (const double value = normalized(normalize, channel, byte); !(std::abs(value) <= largest)) {
        refuse("normalisation turns {} into {}, which {} cannot hold; check divisor, mean and std", byte, value,
               name_of(dtype));
      }
    }
  }
}

std::vector<int64_t> TensorFormat::shape(int history) const {
  const int64_t width = size.width, height = size.height, entries = std::max(history, 1);
  if (layout == Layout::kYuv6) return {6 * entries, height / 2, width / 2};
  if (is_channels_last(layout)) return {height, width, 3 * entries};
  if (is_rgb(layout)) return {3 * entries, height, width};
  const int64_t rows = layout == Layout::kY ? height : height * 3 / 2;
  if (history == 0) return {rows, width};
  return {entries, rows, width};
}

size_t TensorFormat::frame_bytes() const { return (size.area() + 2 * chroma_grid().area()) * element_bytes(dtype); }

Size TensorFormat::chroma_grid() const { return is_rgb(layout) ? size : layout == Layout::kY ? Size{} : size.half(); }

size_t TensorFormat::element_index(int channel, int x, int y) const {
  const size_t width = size.width, area = size.area();
  if (is_channels_last(layout)) return (y * width + x) * 3 + channel;
  if (is_rgb(layout)) return channel * area + y * width + x;
  if (channel == 0 && layout == Layout::kYuv6) return (x % 2 * 2 + y % 2) * (area / 4) + y / 2 * (width / 2) + x / 2;
  if (channel == 0) return y * width + x;
  if (layout == Layout::kNv12) return area + y * width + 2 * static_cast<size_t>(x) + channel - 1;
  return area + (channel - 1) * (area / 4) + y * (width / 2) + x;
}

Pixel TensorFormat::border_yuv() const { return is_rgb(layout) ? yuv_from_rgb(color, border_rgb()) : border_value; }

Pixel TensorFormat::border_rgb() const {
  const auto [first, second, third] = border_value;
  if (is_rgb(layout)) return is_bgr(layout) ? Pixel{third, second, first} : border_value;
  return RgbFromYuv(color)(first, second, third);
}

std::array<uint32_t, 3> TensorFormat::padding() const {
  std::array<uint32_t, 3> bits{};
  for (int channel = 0; channel < channels(); ++channel) {
    bits[channel] = stored_bits(*this, pad_after_normalize ? 0 : normalized(normalize, channel, border_value[channel]));
  }
  return bits;
}

std::array<uint32_t, 256> TensorFormat::table(int channel) const {
  std::array<uint32_t, 256> bits{};
  for (int byte = 0; byte < 256; ++byte) bits[byte] = stored_bits(*this, normalized(normalize, channel, byte));
  return bits;
}

std::array<std::array<uint32_t, 256>, 3> TensorFormat::tables() const {
  std::array<std::array<uint32_t, 256>, 3> all{};
  for (int channel = 0; channel < channels(); ++channel) all[channel] = table(channel);
  return all;
}

std::array<uint8_t, 3> black(Layout layout, ColorSpace color) {
  return is_rgb(layout) ? std::array<uint8_t, 3>{} : yuv_from_rgb(color, {0, 0, 0});
}

void place_history_entry(const TensorFormat& format, std::span<const uint8_t> frame, int index, int count,
                         std::span<uint8_t> tensor) {
  const size_t bytes = format.frame_bytes();
  if (is_channels_last(format.layout) && count > 1) {
    const size_t element = element_bytes(format.dtype);
    const auto scatter = element == 1 ? scatter_pixels<3> : element == 2 ? scatter_pixels<6> : scatter_pixels<12>;
    scatter(frame, format.size.area(), index, count, tensor.data());
  } else if (frame.empty()) {
    std::memset(&tensor[bytes * index], 0, bytes);
  } else {
    std::memcpy(&tensor[bytes * index], frame.data(), bytes);
  }
}

std::vector<uint8_t> decode_to_rgb(const TensorFormat& format, std::span<const uint8_t> tensor, int index, int count) {
  if (tensor.size() < format.frame_bytes() * count || index < 0 || index >= count) {
    refuse("a tensor of {} bytes has no entry {} of {} bytes", tensor.size(), index, format.frame_bytes());
  }
  std::array<std::map<uint32_t, uint8_t>, 3> byte_from_bits;
  for (int channel = 0; channel < format.channels(); ++channel) {
    const std::array<uint32_t, 256> table = format.table(channel);
    for (int byte = 0; byte < 256; ++byte) byte_from_bits[channel].emplace(table[byte], byte);
  }
  const size_t element = element_bytes(format.dtype);
  const auto byte_at = [&](int channel, int x, int y) -> uint8_t {
    uint32_t bits = 0;
    std::memcpy(&bits, &tensor[history_index(format, format.element_index(channel, x, y), index, count) * element],
                element);
    // Only zeros can be absent from the table: padding, or a history entry that does not exist yet.
    const auto found = byte_from_bits[channel].find(bits);
    return found == byte_from_bits[channel].end() ? 0 : found->second;
  };

  const RgbFromYuv rgb_from_yuv(format.color);
  std::vector<uint8_t> picture;
  picture.reserve(format.size.area() * 3);
  for (int y = 0; y < format.size.height; ++y) {
    for (int x = 0; x < format.size.width; ++x) {
      std::array<uint8_t, 3> rgb{};
      if (is_rgb(format.layout)) {
        for (int c = 0; c < 3; ++c) rgb[c] = byte_at(is_bgr(format.layout) ? 2 - c : c, x, y);
      } else if (format.layout == Layout::kY) {
        rgb = rgb_from_yuv(byte_at(0, x, y), 128, 128);
      } else {
        rgb = rgb_from_yuv(byte_at(0, x, y), byte_at(1, x / 2, y / 2), byte_at(2, x / 2, y / 2));
      }
      picture.insert(picture.end(), rgb.begin(), rgb.end());
    }
  }
  return picture;
}

}  // namespace camwarp
