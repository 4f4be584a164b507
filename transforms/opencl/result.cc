#include "transforms/opencl/result.h"

#include <algorithm>

#include "transforms/cpu/cpu_backend.h"
#include "transforms/cpu/row_writer.h"

namespace camwarp::opencl {

int Result::padding_code(const TensorFormat& format, int channel) {
  return is_wide(format) ? kWidePadding : format.pad_after_normalize ? 0 : format.border_value[channel];
}

Result::Result(const TensorFormat& format, Rows made_rows)
    : format_(format), writers_(cpu::supported_kernels().front()->writers[static_cast<size_t>(format.dtype)]) {
  for (int channel = 0; channel < format.channels(); ++channel) {
    conversions_[channel] = cpu::conversion_for(writers_, format, channel);
    std::ranges::copy(conversions_[channel].table, bits_[channel].begin());
    bits_[channel][kWidePadding] = format.padding()[channel];
  }
  size_t next = 0;
  // A plane has one sample of each of its channels for every `pixels` pixels.
  const auto add_plane = [&](int channel, int channels, size_t pixels) {
    const auto add = [&](size_t rows, bool is_bar) {
      parts_.push_back({next, rows * format.size.width / pixels * channels, channel, channels, is_bar});
      next += parts_.back().count;
    };
    add(made_rows.first, true);
    add(made_rows.count(), false);
    add(format.size.height - made_rows.last - 1, true);
  };
  if (format.layout == Layout::kYuv6) {
    for (int plane = 0; plane < 4; ++plane) add_plane(0, 1, 4);
  } else {
    add_plane(0, is_channels_last(format.layout) ? 3 : 1, 1);
  }
  if (format.layout == Layout::kNv12) {
    add_plane(1, 2, 4);
  } else if (format.channels() == 3 && !is_channels_last(format.layout)) {
    for (const int channel : {1, 2}) add_plane(channel, 1, halves_chroma(format.layout) ? 4 : 1);
  }
}

size_t Result::code_bytes() const {
  return format_.frame_bytes() / element_bytes(format_.dtype) * (is_wide(format_) ? sizeof(uint16_t) : 1);
}

void Result::copy(const void* codes, std::span<uint8_t> tensor) const {
  const size_t bytes = element_bytes(format_.dtype);
  if (bytes == 1) copy_as<uint8_t>(codes, tensor.data());
  if (bytes == 2) copy_as<uint16_t>(codes, tensor.data());
  if (bytes == 4) copy_as<uint32_t>(codes, tensor.data());
}

template <typename Element>
void Result::copy_as(const void* codes, uint8_t* tensor) const {
  auto* elements = reinterpret_cast<Element*>(tensor);
  for (const Part& part : parts_) {
    if (part.channels == 1) copy_part<Element, 1>(part, codes, elements);
    if (part.channels == 2) copy_part<Element, 2>(part, codes, elements);
    if (part.channels == 3) copy_part<Element, 3>(part, codes, elements);
  }
}

template <typename Element, int kChannels>
void Result::copy_part(const Part& part, const void* codes, Element* tensor) const {
  const auto* tables = &bits_[part.channel];
  const auto write = [out = tensor + part.first, count = part.count](const auto& bits_of) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i += kChannels) {
      for (int c = 0; c < kChannels; ++c) out[i + c] = static_cast<Element>(bits_of(c, i + c));
    }
  };
  const auto look_up = [&](const auto* in) {
    // A device that has gone wrong may have written anything.
    write([=](int c, size_t i) { return tables[c][std::min<size_t>(in[i], kWidePadding)]; });
  };
  if (part.is_bar && kChannels == 1) {
    writers_.constant(tables[0][kWidePadding], part.count, tensor + part.first);
  } else if (part.is_bar) {
    std::array<uint32_t, kChannels> padding{};
    for (int c = 0; c < kChannels; ++c) padding[c] = tables[c][kWidePadding];
    write([padding](int c, size_t) { return padding[c]; });
  } else if (format_.dtype == DType::kUint8 || (kChannels == 1 && !is_wide(format_))) {
    writers_.planar(static_cast<const uint8_t*>(codes) + part.first, part.count, conversions_[part.channel],
                    tensor + part.first);
  } else if (is_wide(format_)) {
    look_up(static_cast<const uint16_t*>(codes) + part.first);
  } else {
    look_up(static_cast<const uint8_t*>(codes) + part.first);
  }
}

}  // namespace camwarp::opencl
