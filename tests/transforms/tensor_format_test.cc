#include "transforms/tensor_format.h"

#include <gtest/gtest.h>

#include <bit>

#include "common/error.h"
#include "transforms/cpu/cpu_backend.h"
#include "transforms/cpu/row_writer.h"

namespace camwarp {
namespace {

using Shape = std::vector<int64_t>;
using Bytes = std::vector<uint8_t>;
using Pixel = std::array<uint8_t, 3>;

TEST(TensorFormat, ShapesJoinHistoryOnTheChannelAxis) {
  const auto shape = [](Layout layout, int history) { return TensorFormat{{8, 4}, layout}.shape(history); };
  EXPECT_EQ(shape(Layout::kYuv6, 0), (Shape{6, 2, 4}));
  EXPECT_EQ(shape(Layout::kYuv6, 2), (Shape{12, 2, 4}));
  EXPECT_EQ(shape(Layout::kBgrChw, 2), (Shape{6, 4, 8}));
  EXPECT_EQ(shape(Layout::kRgbHwc, 2), (Shape{4, 8, 6}));
  EXPECT_EQ(shape(Layout::kY, 0), (Shape{4, 8}));
  EXPECT_EQ(shape(Layout::kY, 1), (Shape{1, 4, 8}));
  EXPECT_EQ(shape(Layout::kNv12, 0), (Shape{6, 8}));
  EXPECT_EQ(shape(Layout::kI420, 3), (Shape{3, 6, 8}));
}

TEST(TensorFormat, TablesHoldWorkedValues) {
  TensorFormat format{.dtype = DType::kFloat32, .normalize = {255, {0.5, 0, 0}, {0.25, 1, 1}}};
  EXPECT_EQ(std::bit_cast<float>(format.table(0)[255]), 2.0F);
  EXPECT_EQ(std::bit_cast<float>(format.table(1)[51]), 0.2F);
  format.dtype = DType::kFloat16;
  EXPECT_EQ(format.table(0)[0], 0xC000);   // -2
  EXPECT_EQ(format.table(1)[85], 0x3555);  // 1/3
  EXPECT_EQ(format.table(1)[0], 0);
  format.normalize.divisor = 1 << 24;
  EXPECT_EQ(format.table(1)[3], 3);  // A subnormal.

  format = {.dtype = DType::kInt8};
  EXPECT_EQ(static_cast<int8_t>(format.table(0)[0]), -128);
  EXPECT_EQ(static_cast<int8_t>(format.table(0)[255]), 127);
  format.quantize = {2, 10};
  EXPECT_EQ(format.table(0)[5], 12);  // 2.5 goes to the even 2.
  EXPECT_EQ(format.table(0)[7], 14);
  EXPECT_EQ(format.table(0)[255], 127);
}

TEST(TensorFormat, RefusesWhatItCannotStore) {
  EXPECT_THROW((TensorFormat{{5, 4}, Layout::kNv12}.check()), InputError);
  EXPECT_NO_THROW((TensorFormat{{5, 3}, Layout::kRgbHwc}.check()));
  EXPECT_THROW((TensorFormat{{16386, 2}}.check()), InputError);
  EXPECT_THROW((TensorFormat{.size = {2, 2}, .normalize = {255}}.check()), InputError);
  EXPECT_THROW((TensorFormat{.size = {2, 2}, .dtype = DType::kFloat32, .normalize = {0}}.check()), InputError);
  EXPECT_THROW((TensorFormat{.size = {2, 2}, .dtype = DType::kFloat16, .normalize = {0.001}}.check()), InputError);
}

TEST(TensorFormat, ChannelsLastHistoryIsInterleavedAndDecodesBack) {
  const TensorFormat format{{2, 1}, Layout::kBgrHwc};
  Bytes tensor(12, 9);
  place_history_entry(format, {}, 0, 2, tensor);
  place_history_entry(format, Bytes{1, 2, 3, 4, 5, 6}, 1, 2, tensor);
  EXPECT_EQ(tensor, (Bytes{0, 0, 0, 1, 2, 3, 0, 0, 0, 4, 5, 6}));
  EXPECT_EQ(decode_to_rgb(format, tensor, 1, 2), (Bytes{3, 2, 1, 6, 5, 4}));
}

TEST(Color, BarsHaveTheStandardsValues) {
  const ColorSpace bt601, bt709{ColorMatrix::kBt709}, jpeg{ColorMatrix::kBt601, ColorRange::kFull};
  EXPECT_EQ(yuv_from_rgb(bt601, {255, 0, 0}), (Pixel{81, 90, 240}));
  EXPECT_EQ(yuv_from_rgb(bt709, {255, 0, 0}), (Pixel{63, 102, 240}));
  EXPECT_EQ(yuv_from_rgb(jpeg, {255, 0, 0}), (Pixel{76, 85, 255}));
  EXPECT_EQ(RgbFromYuv(bt601)(235, 128, 128), (Pixel{255, 255, 255}));
  EXPECT_EQ(RgbFromYuv(bt601)(16, 128, 128), (Pixel{0, 0, 0}));
  EXPECT_EQ(RgbFromYuv(jpeg)(100, 128, 178), (Pixel{170, 64, 100}));  // 100 + 1.402 * 50, 100 - 0.714 * 50
}

TEST(Conversions, UsualNormalisationsNeedNoTableOnASimdTarget) {
  const cpu::Kernels& kernels = *cpu::supported_kernels().front();
  if (&kernels == &cpu::kPortableKernels) GTEST_SKIP() << "this CPU has no SIMD target";
  TensorFormat format = {.size = {8, 8},
                         .layout = Layout::kRgbChw,
                         .normalize = {255, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}},
                         .quantize = {0.018658, -14}};
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kInt8}) {
    format.dtype = dtype;
    for (int channel = 0; channel < 3; ++channel) {
      EXPECT_TRUE(cpu::conversion_for(kernels.writers[static_cast<size_t>(dtype)], format, channel).has_formula)
          << name_of(dtype) << " " << channel;
    }
  }
}

}  // namespace
}  // namespace camwarp
