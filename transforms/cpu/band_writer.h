#pragma once

#include <array>
#include <span>

#include "transforms/cpu/kernels.h"
#include "transforms/tensor_format.h"

namespace camwarp::cpu {

// Writes rows of bytes into a tensor, in its layout and type.
class BandWriter {
 public:
  // A band's rows: those of channel c start at `samples + c * channel_distance`.
  struct Rows {
    const uint8_t* samples;
    size_t channel_distance, luma_pitch, chroma_pitch;
    int top;  // The output row of the first.
  };

  BandWriter(const Kernels& kernels, const TensorFormat& format);

  size_t temporary_bytes() const { return 3 * element_bytes(format_.dtype) * format_.size.width; }
  // Writes one of the band's rows, and the chroma that goes with it.
  void write(const Rows& rows, int row, void* temporary, uint8_t* tensor) const;
  // Fills rows of an `rgb_chw` or `bgr_chw` tensor with the border value.
  void write_bars(int top, int rows, uint8_t* tensor) const;

 private:
  const RowWriters& writers_;
  TensorFormat format_;
  std::array<Conversion, 3> conversions_{};
};

}  // namespace camwarp::cpu
