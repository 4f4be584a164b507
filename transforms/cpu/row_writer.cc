#include "transforms/cpu/row_writer.h"

#include <cmath>
#include <cstring>
#include <numeric>

namespace camwarp::cpu {
namespace {

// Table lookups do not vectorise, so look for arithmetic with the same results. The centre has few enough bits for
// byte - center to be exact, and the gain is split in two floats, which leaves an error far below a rounding.
Formula formula_for(const TensorFormat& format, int channel) {
  const Normalization& normalize = format.normalize;
  const Quantization quantize = format.dtype == DType::kInt8 ? format.quantize : Quantization{1, 0};
  const double gain = 1 / (normalize.divisor * normalize.std[channel] * quantize.scale);
  const double zero_at = normalize.mean[channel] * normalize.divisor;
  const auto center = static_cast<float>(std::round(zero_at * 0x1p15) * 0x1p-15);
  return {center, static_cast<float>(gain), static_cast<float>(gain - static_cast<float>(gain)),
          static_cast<float>((center - zero_at) * gain + quantize.zero_point)};
}

}  // namespace

Conversion conversion_for(const RowWriters& writers, const TensorFormat& format, int channel) {
  Conversion conversion{.formula = formula_for(format, channel)};
  std::ranges::copy(format.table(channel), conversion.table);
  std::array<uint8_t, 256> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0);
  alignas(float) std::array<uint8_t, sizeof(Conversion::table)> by_table{}, by_formula{};
  writers.planar(bytes.data(), bytes.size(), conversion, by_table.data());
  conversion.has_formula = true;
  writers.planar(bytes.data(), bytes.size(), conversion, by_formula.data());
  conversion.has_formula = by_formula == by_table;
  return conversion;
}

RowWriter::RowWriter(const Kernels& kernels, const TensorFormat& format)
    : writers_(kernels.writers[static_cast<size_t>(format.dtype)]),
      format_(format),
      border_(is_rgb(format.layout) ? format.border_rgb() : format.border_value) {
  for (const uint8_t value : border_) border_row_.insert(border_row_.end(), format.size.width, value);
  for (int channel = 0; format.dtype != DType::kUint8 && channel < format.channels(); ++channel) {
    conversions_[channel] = conversion_for(writers_, format, channel);
  }
}

bool RowWriter::is_interleaved(TensorGrid grid) const {
  return grid == TensorGrid::kPixels ? is_channels_last(format_.layout) : format_.layout == Layout::kNv12;
}

bool RowWriter::holds_plain_rows(TensorGrid grid) const {
  return format_.dtype == DType::kUint8 && !is_interleaved(grid) && !splits_columns(grid);
}

Rows RowWriter::rows_in_tensor(TensorGrid grid, uint8_t* tensor) const {
  const auto plane = static_cast<ptrdiff_t>(size_of(grid).area());
  const int width = size_of(grid).width;
  if (is_bgr(format_.layout)) return {tensor + 2 * plane, -plane, width};
  return {element(tensor, first_channel(grid), 0, 0) - first_channel(grid) * plane, plane, width};
}

void RowWriter::write(TensorGrid grid, int y, const Rows& rows, const Workspace& work) const {
  const size_t width = size_of(grid).width;
  const int first = first_channel(grid), end = end_channel(grid);
  const Rows in = is_bgr(format_.layout) ? Rows{rows.at(2), -rows.distance} : rows;
  if (is_interleaved(grid)) {
    writers_.interleaved(in.at(first), in.distance, end - first, width, &conversions_[first], work.scratch,
                         element(work.tensor, first, 0, y));
  } else if (splits_columns(grid)) {
    writers_.even_odd(in.first, width, conversions_[0], work.scratch, element(work.tensor, 0, 0, y),
                      element(work.tensor, 0, 1, y));
  } else {
    for (int c = first; c < end; ++c) writers_.planar(in.at(c), width, conversions_[c], element(work.tensor, c, 0, y));
  }
}

void RowWriter::write_part(TensorGrid grid, int y, const Rows& rows, int left, int right, const Workspace& work) const {
  const int width = size_of(grid).width;
  fill_border(grid, rows, 0, left);
  fill_border(grid, rows, right, width);
  write(grid, y, rows, work);
  pad(grid, y, 0, left, work.tensor);
  pad(grid, y, right, width, work.tensor);
}

void RowWriter::write_blank(TensorGrid grid, int top, int bottom, const Workspace& work) const {
  if (!is_interleaved(grid) && !splits_columns(grid) && top < bottom) {
    // A channel's rows lie end to end.
    return write_padding(grid, top, 0, (bottom - top) * size_of(grid).width, work.tensor);
  }
  for (int y = top; y < bottom; ++y) {
    if (is_interleaved(grid) && !format_.pad_after_normalize) {
      write(grid, y, {border_row_.data(), format_.size.width}, work);
    } else {
      write_padding(grid, y, 0, size_of(grid).width, work.tensor);
    }
  }
}

void RowWriter::fill_border(TensorGrid grid, const Rows& rows, int left, int right) const {
  if (left == right) return;
  for (int c = first_channel(grid); c < end_channel(grid); ++c)
    std::memset(rows.at(c) + left, border_[c], right - left);
}

void RowWriter::pad(TensorGrid grid, int y, int left, int right, uint8_t* tensor) const {
  if (format_.pad_after_normalize && left != right) write_padding(grid, y, left, right, tensor);
}

// Interleaved channels must have the same padding.
void RowWriter::write_padding(TensorGrid grid, int y, int left, int right, uint8_t* tensor) const {
  const int first = first_channel(grid), end = end_channel(grid);
  const size_t count = right - left;
  if (is_interleaved(grid)) {
    writers_.constant(padding_[first], count * (end - first), element(tensor, first, left, y));
  } else if (splits_columns(grid)) {
    writers_.constant(padding_[0], (count + 1) / 2, element(tensor, 0, left, y));
    writers_.constant(padding_[0], count / 2, element(tensor, 0, left + 1, y));
  } else {
    for (int c = first; c < end; ++c) writers_.constant(padding_[c], count, element(tensor, c, left, y));
  }
}

}  // namespace camwarp::cpu
