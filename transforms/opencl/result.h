#pragma once

#include <array>
#include <span>
#include <vector>

#include "transforms/cpu/kernels.h"
#include "transforms/opencl/tables.h"

namespace camwarp::opencl {

// What the kernels write, and how it becomes a tensor. The device never writes the caller's tensor itself: after a hang
// it could do so at any later time. Since the host has to copy anyway, the kernels write a code for each element, in
// the tensor's order, and the copy looks up its bits. A float tensor thus comes back as a quarter of its bytes.
class Result {
 public:
  // A code is the sample's byte. It takes 16 bits where padding has a value that no byte may stand for.
  static bool is_wide(const TensorFormat& format) {
    return format.pad_after_normalize && format.dtype != DType::kUint8;
  }
  static int padding_code(const TensorFormat& format, int channel);

  // The kernels leave out the bars above and below `made_rows`.
  Result(const TensorFormat& format, Rows made_rows);

  size_t code_bytes() const;
  void copy(const void* codes, std::span<uint8_t> tensor) const;

 private:
  static constexpr int kWidePadding = 256;

  // Elements whose channels go round from `channel` to `channel + channels - 1`.
  struct Part {
    size_t first, count;
    int channel, channels;
    bool is_bar;
  };

  template <typename Element>
  void copy_as(const void* codes, uint8_t* tensor) const;
  template <typename Element, int kChannels>
  void copy_part(const Part& part, const void* codes, Element* tensor) const;

  TensorFormat format_;
  const cpu::RowWriters& writers_;
  std::array<cpu::Conversion, 3> conversions_{};
  std::vector<Part> parts_;
  std::array<std::array<uint32_t, kWidePadding + 1>, 3> bits_{};  // By channel and code.
};

}  // namespace camwarp::opencl
