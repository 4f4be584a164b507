#pragma once

#include <array>
#include <vector>

#include "transforms/cpu/kernels.h"
#include "transforms/tensor_format.h"

namespace camwarp::cpu {

// A tensor has a grid of pixels, for Y or for R, G and B, and may have one of half the size for U and V.
enum class TensorGrid : uint8_t { kPixels, kHalfChroma };

// Rows of bytes in three channels: Y, U and V, or R, G and B whatever the tensor's order.
struct Rows {
  uint8_t* at(int channel, int row = 0) const { return first + channel * distance + row * pitch; }
  Rows from(int row, int x = 0) const { return {at(0, row) + x, distance, pitch}; }

  uint8_t* first;
  ptrdiff_t distance, pitch;  // To the next channel, and to the next row.
};

// What one thread writes to. Its scratch memory starts with RowWriter::temporary_bytes().
struct Workspace {
  template <typename T = uint8_t>
  T* at(size_t offset) const {
    return reinterpret_cast<T*>(scratch + offset);
  }

  uint8_t* tensor;
  uint8_t* scratch;
};

// Runs `writers` on every byte, to see whether the formula gives the table.
Conversion conversion_for(const RowWriters& writers, const TensorFormat& format, int channel);

// Writes rows of bytes into a tensor, in its layout and type.
class RowWriter {
 public:
  RowWriter(const Kernels& kernels, const TensorFormat& format);

  size_t temporary_bytes() const { return 3 * element_bytes(format_.dtype) * format_.size.width; }
  Size size_of(TensorGrid grid) const { return grid == TensorGrid::kPixels ? format_.size : format_.size.half(); }
  int first_channel(TensorGrid grid) const { return grid == TensorGrid::kPixels ? 0 : 1; }
  int end_channel(TensorGrid grid) const { return grid == TensorGrid::kPixels && !is_rgb(format_.layout) ? 1 : 3; }

  // Whether the tensor holds a grid's rows just as they are, so that they can be made in rows_in_tensor().
  bool holds_plain_rows(TensorGrid grid) const;
  Rows rows_in_tensor(TensorGrid grid, uint8_t* tensor) const;

  // Writes the first of `rows` as row `y`.
  void write(TensorGrid grid, int y, const Rows& rows, const Workspace& work) const;
  // The same for a row that shows a picture only from `left` to `right`. The rest of it is overwritten.
  void write_part(TensorGrid grid, int y, const Rows& rows, int left, int right, const Workspace& work) const;
  // Rows that show no picture.
  void write_blank(TensorGrid grid, int top, int bottom, const Workspace& work) const;

  // Samples that show no picture take two steps: one before write(), on the first of `rows`, and one after it.
  void fill_border(TensorGrid grid, const Rows& rows, int left, int right) const;
  void pad(TensorGrid grid, int y, int left, int right, uint8_t* tensor) const;

 private:
  uint8_t* element(uint8_t* tensor, int channel, int x, int y) const {
    return tensor + format_.element_index(channel, x, y) * element_bytes(format_.dtype);
  }
  bool is_interleaved(TensorGrid grid) const;
  bool splits_columns(TensorGrid grid) const { return grid == TensorGrid::kPixels && format_.layout == Layout::kYuv6; }
  void write_padding(TensorGrid grid, int y, int left, int right, uint8_t* tensor) const;

  const RowWriters& writers_;
  const TensorFormat format_;
  const Pixel border_;
  const std::array<uint32_t, 3> padding_ = format_.padding();
  std::array<Conversion, 3> conversions_{};
  mutable std::vector<uint8_t> border_row_;  // Never written after the constructor, but Rows has no constant kind.
};

}  // namespace camwarp::cpu
