#include "transforms/batch/batch.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "common/error.h"

namespace camwarp {
namespace {

using Bytes = std::vector<uint8_t>;
using Labels = std::vector<uint32_t>;
using Depths = std::vector<float>;

constexpr Mat3 shift(double right, double down) { return {1, 0, right, 0, 1, down, 0, 0, 1}; }

Bytes noise(size_t count) {
  std::minstd_rand random(1);
  Bytes bytes(count);
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random() >> 8);
  return bytes;
}

template <typename T>
void expect_untiled(TileOrder order, const std::vector<T>& expected) {
  // Five pixels by three, of two channels: the grid is two by three, with a column to spare.
  std::vector<T> image(30), out(12);
  std::iota(image.begin(), image.end(), 0);
  untile<T>(image, {5, 3}, {3, {2, 1}, 2}, order, out);
  EXPECT_EQ(out, expected);
}

TEST(Batch, UntilesAGridThatIsNeitherSquareNorFull) {
  expect_untiled<uint8_t>(TileOrder::kTopDown, {0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13});
  expect_untiled<uint32_t>(TileOrder::kTopDown, {0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13});
  expect_untiled<float>(TileOrder::kBottomUp, {20, 21, 22, 23, 24, 25, 26, 27, 10, 11, 12, 13});
}

TEST(Batch, RefusesBuffersAndShapesThatDisagree) {
  Bytes image(16), out(20);
  EXPECT_THROW(untile<uint8_t>(image, {4, 4}, {5, {2, 2}}, TileOrder::kTopDown, out), InputError);
  EXPECT_THROW(untile<uint8_t>(image, {4, 4}, {4, {2, 2}}, TileOrder::kTopDown, out), InputError);
  EXPECT_THROW(untile<uint8_t>(image, {4, 4}, {5, {0, 2}}, TileOrder::kTopDown, out), InputError);
  EXPECT_THROW(warp_images<uint8_t>(image, {2, {4, 4}}, {&kIdentity, 1}, {5, 2}, {}, 0, out), InputError);
  Labels labels(4), mixed(4);
  EXPECT_THROW(warp_images<uint32_t>(labels, {1, {2, 2}}, {&kIdentity, 1}, {2, 2}, {}, 0, mixed), InputError);
}

TEST(Batch, TwoImagesByThreeMatricesGiveSixResults) {
  const Depths images = {10, 20, 1, 2};
  Depths out(12);
  warp_images<float>(images, {2, {2, 1}}, std::array{kIdentity, shift(0.25, 0), shift(-1, 0)}, {2, 1},
                     {.border = Border::kConstant}, -4, out);
  EXPECT_EQ(out, (Depths{10, 20, 12.5, 14, -4, 10, 1, 2, 1.25, 0.5, -4, 1}));
}

TEST(Batch, ImagesAndFramesGiveTheSameLumaOnEachBackend) {
  const Size from = {38, 26}, to = {20, 12};
  const std::array matrices = {Mat3{2.3, 0.4, -5, -0.3, 2.6, 1, 0.002, 0.001, 1}, shift(7.3, -2.6)};
  const FrameLayout layout = FrameLayout::packed(from);
  const Bytes images = noise(4 * from.area());  // The fourth stands in for the third's chroma.
  std::vector<FrameBuffer> frames;
  for (size_t n = 0; n < 3; ++n) frames.push_back({std::span(images).subspan(n * from.area(), layout.end())});
  const CameraModel camera = {from};
  const TensorFormat format = {.size = to, .layout = Layout::kY, .border_value = {9, 0, 0}};

  for (const Sampling& sampling :
       {Sampling{Interpolation::kBilinear, Border::kConstant}, Sampling{Interpolation::kArea, Border::kReflect}}) {
    Bytes expected(6 * to.area()), found(expected.size());
    warp_images<uint8_t>(std::span(images).first(3 * from.area()), {3, from}, matrices, to, sampling, 9, expected);
    std::array<Reads, 2> maps;
    for (size_t t = 0; t < maps.size(); ++t) {
      make_reads({&camera, 1}, {&layout.format, 1}, {.type = ViewType::kMatrix, .camera_from_output = matrices[t]},
                 sampling, format, maps[t]);
    }
    for (const char* name : {"reference", "cpu"}) {
      warp_frames(*make_backend(name), frames, layout, maps, format, found);
      EXPECT_EQ(found, expected) << name;
    }
  }
}

TEST(Batch, LabelsAndDepthsFollowThePictureAndAreNeverMixed) {
  const CameraModel camera = {{4, 1}};
  Map map;
  make_map({&camera, 1}, {.type = ViewType::kMatrix, .camera_from_output = {0.75, 0, -0.25, 0, 1, 0, 0, 0, 1}},
           {.border = Border::kConstant}, {{7, 1}, Layout::kY}, map);
  Labels labels(7);
  warp_labels<uint32_t>(Labels{7, 4'000'000'000, 9, 11}, {1, {4, 1}}, map, 0, 255, labels);
  EXPECT_EQ(labels, (Labels{7, 7, 4'000'000'000, 9, 11, 255, 255}));  // -0.25 0.5 1.25 2 2.75 3.5 4.25
  Depths depths(7);
  warp_labels<float>(Depths{1.5, INFINITY, 3, 4}, {1, {4, 1}}, map, 0, 0, depths);
  EXPECT_EQ(depths, (Depths{1.5, 1.5, INFINITY, 3, 4, 0, 0}));
}

TEST(Batch, LabelsOfAStitchedOutputComeFromTheCameraThatIsSampled) {
  const Lens lens = {.focal_px = {4, 4}, .center_px = {3.5, 3.5}};
  const std::vector<CameraModel> cameras = {{{8, 8}, lens, Pose::from_rpy_deg({0, 0, 90})}, {{8, 8}, lens}};
  Map map;
  make_map(cameras, {.type = ViewType::kEquirect}, {}, {{8, 1}, Layout::kY}, map);
  Labels out(8);
  for (const int camera : {0, 1}) warp_labels<uint32_t>(Labels(64, 10 + camera), {1, {8, 8}}, map, camera, 99, out);
  EXPECT_EQ(out, (Labels{99, 10, 10, 11, 11, 99, 99, 99}));
}

}  // namespace
}  // namespace camwarp
