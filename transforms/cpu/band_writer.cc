#include "transforms/cpu/band_writer.h"

#include <bit>
#include <cmath>

namespace camwarp::cpu {
namespace {

// Table lookups do not vectorise, so look for arithmetic with the same results. The centre has few enough bits for
// byte - center to be exact, and the gain is split in two floats, which leaves an error far below a rounding.
void find_formula(const Normalization& normalize, int channel, Conversion& conversion) {
  const double gain = 1 / (normalize.divisor * normalize.std[channel]);
  const double zero_at = normalize.mean[channel] * normalize.divisor;
  conversion.center = static_cast<float>(std::round(zero_at * 0x1p15) * 0x1p-15);
  conversion.gain = static_cast<float>(gain);
  conversion.gain_low = static_cast<float>(gain - conversion.gain);
  conversion.bias = static_cast<float>((conversion.center - zero_at) * gain);
  conversion.has_formula = true;
  for (int byte = 0; byte < 256; ++byte) {
    const float t = static_cast<float>(byte) - conversion.center;
    const float value = std::fmaf(t, conversion.gain, std::fmaf(t, conversion.gain_low, conversion.bias));
    conversion.has_formula &= std::bit_cast<uint32_t>(value) == conversion.table[byte];
  }
}

}  // namespace

BandWriter::BandWriter(const Kernels& kernels, const TensorFormat& format)
    : writers_(kernels.writers[static_cast<size_t>(format.dtype)]), format_(format) {
  for (int channel = 0; channel < format.channels(); ++channel) {
    std::ranges::copy(format.table(channel), conversions_[channel].table);
    if (format.dtype == DType::kFloat32) find_formula(format.normalize, channel, conversions_[channel]);
  }
}

void BandWriter::write_bars(int top, int rows, uint8_t* tensor) const {
  for (int c = 0; c < 3; ++c) {
    writers_.constant(conversions_[c].table[format_.border_value[c]], Size{format_.size.width, rows}.area(),
                      tensor + format_.element_index(c, 0, top) * element_bytes(format_.dtype));
  }
}

void BandWriter::write(const Rows& rows, int row, void* temporary, uint8_t* tensor) const {
  const auto at = [&](int channel, int x, int y) {
    return tensor + format_.element_index(channel, x, y) * element_bytes(format_.dtype);
  };
  const Layout layout = format_.layout;
  const size_t width = format_.size.width;
  const int y = rows.top + row;
  const uint8_t* first = rows.samples + row * rows.luma_pitch;
  if (is_channels_last(layout)) {
    writers_.interleaved(first, rows.channel_distance, 3, width, conversions_.data(), temporary, at(0, 0, y));
  } else if (layout == Layout::kYuv6) {
    writers_.even_odd(first, width, conversions_[0], temporary, at(0, 0, y), at(0, 1, y));
  } else {
    for (int c = 0; c < (is_rgb(layout) ? 3 : 1); ++c) {
      writers_.planar(first + c * rows.channel_distance, width, conversions_[c], at(c, 0, y));
    }
  }

  if (layout >= Layout::kY || row % 2 != 0) return;
  const uint8_t* u = rows.samples + rows.channel_distance + row / 2 * rows.chroma_pitch;
  if (layout == Layout::kNv12) {
    writers_.interleaved(u, rows.channel_distance, 2, width / 2, &conversions_[1], temporary, at(1, 0, y / 2));
  } else {
    writers_.planar(u, width / 2, conversions_[1], at(1, 0, y / 2));
    writers_.planar(u + rows.channel_distance, width / 2, conversions_[2], at(2, 0, y / 2));
  }
}

}  // namespace camwarp::cpu
