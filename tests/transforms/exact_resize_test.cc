// Pillow and x86 OpenCV cannot run beside an emulated aarch64, so their bytes come here as digests.
// test_exact_resizes.py makes the same pictures, and checks these numbers against the libraries.

#include <gtest/gtest.h>

#include <random>

#include "transforms/backend.h"
#include "transforms/cpu/pillow_axis.h"

namespace camwarp {
namespace {

constexpr uint64_t kPillowBilinearDigest = 0x3F390000A24F9A0;
constexpr uint64_t kPillowBicubicDigest = 0x3F334D04045D275;
constexpr uint64_t kOpenCvLinearDigest = 0x3F1D91C3998F5C9;

constexpr uint32_t kDigestedSizes = 300, kLongestDigestedSide = 70;

uint32_t scrambled(uint32_t value) {
  value *= 0x9E3779B1;
  return (value ^ value >> 15) * 0x85EBCA6B;
}

// RGB and NV12 frames in turn. Each byte counts with an odd factor of its own.
uint64_t digest_of_resizes(Backend& backend, ResizeFilter filter) {
  uint32_t drawn = 0, digested = 0;
  const auto random_byte = [&] { return static_cast<uint8_t>(scrambled(++drawn) >> 24); };
  uint64_t digest = 0;
  for (uint32_t i = 0; i < kDigestedSizes; ++i) {
    const bool is_nv12 = i % 2 == 1;
    const auto side = [&](int multiple) {
      return multiple * static_cast<int>(1 + random_byte() % kLongestDigestedSide);
    };
    const Size from = {side(is_nv12 ? 2 : 1), side(is_nv12 ? 2 : 1)}, to = {side(1), side(1)};
    const FrameLayout layout = FrameLayout::packed(from, is_nv12 ? PixelFormat::kNv12 : PixelFormat::kRgb);
    std::vector<uint8_t> frame(layout.end()), tensor(3 * to.area());
    for (uint8_t& byte : frame) byte = random_byte();
    const auto plan = backend.make_plan(Resize{filter, to, {0, 0, to}}, {&layout, 1}, {to, Layout::kRgbHwc});
    plan->start(std::array{FrameBuffer{frame}}, tensor);
    backend.finish();
    for (const uint8_t byte : tensor) digest += uint64_t{scrambled(++digested) | 1} * byte;
  }
  return digest;
}

TEST(ExactResizes, GiveTheLibrariesBytesOnEveryCpuTarget) {
  std::vector<std::string> names = cpu_backend_names();
  names.emplace_back("reference");
  for (const std::string& name : names) {
    const std::unique_ptr<Backend> backend = make_backend(name);
    EXPECT_EQ(digest_of_resizes(*backend, ResizeFilter::kPillowBilinear), kPillowBilinearDigest) << name;
    EXPECT_EQ(digest_of_resizes(*backend, ResizeFilter::kPillowBicubic), kPillowBicubicDigest) << name;
    EXPECT_EQ(digest_of_resizes(*backend, ResizeFilter::kOpenCvLinear), kOpenCvLinearDigest) << name;
  }
}

// A grey picture with a row for each output, digit and sign: white just where that digit has that sign.
std::vector<uint8_t> worst_rows(const cpu::PillowAxis& axis, int width) {
  std::vector<uint8_t> rows;
  for (size_t output = 0; output < axis.first.size(); ++output) {
    for (int n = 0; n < 2 * cpu::WeightDigits::kCount; ++n) {
      rows.resize(rows.size() + width);
      for (int tap = 0; tap < axis.taps; ++tap) {
        const int8_t digit = axis.from(output).digits[tap / 2].digit[n / 2][tap % 2];
        rows[rows.size() - width + axis.first[output] + tap] = (n % 2 == 0 ? digit > 0 : digit < 0) ? 255 : 0;
      }
    }
  }
  return rows;
}

TEST(ExactResizes, NoPictureOverflowsTheSumOfADigit) {
  std::mt19937 random(1);
  int in_digits = 0;
  for (int i = 0; i < 300; ++i) {
    const ResizeFilter filter = i % 2 == 0 ? ResizeFilter::kPillowBicubic : ResizeFilter::kPillowBilinear;
    const int to = static_cast<int>(2 + random() % 30), from = static_cast<int>(1 + random() % (6 * to));
    const cpu::PillowAxis axis({filter, from, to, 0, to}, false);
    if (axis.from(0).digits == nullptr) continue;
    ++in_digits;
    const std::vector<uint8_t> frame = worst_rows(axis, from);
    const Size size = {to, static_cast<int>(frame.size() / from)};
    const FrameLayout layout = FrameLayout::packed({from, size.height}, PixelFormat::kMono);
    const auto resized = [&](const std::string& name) {
      const std::unique_ptr<Backend> backend = make_backend(name);
      std::vector<uint8_t> tensor(size.area());
      const auto plan = backend->make_plan(Resize{filter, size, {0, 0, size}}, {&layout, 1}, {size, Layout::kY});
      plan->start(std::array{FrameBuffer{frame}}, tensor);
      backend->finish();
      return tensor;
    };
    const std::vector<uint8_t> wanted = resized("reference");
    for (const std::string& name : cpu_backend_names())
      ASSERT_EQ(resized(name), wanted) << name << " " << from << " to " << to;
  }
  EXPECT_GT(in_digits, 240);
}

}  // namespace
}  // namespace camwarp
