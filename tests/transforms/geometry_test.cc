// What the commands cannot show. The pytest files beside this one check lenses, views and sampling against OpenCV.

#include <gtest/gtest.h>

#include <cmath>

#include "common/error.h"
#include "common/hash.h"
#include "transforms/backend.h"
#include "transforms/geometry/make_map.h"
#include "transforms/geometry/project.h"

namespace camwarp {
namespace {

Lens lens_of(LensModel model, const std::vector<double>& coefficients) {
  Lens lens = {.model = model, .focal_px = {61, 60}, .center_px = {80.3, 59.1}, .skew_px = 0.2};
  lens.set_coefficients(coefficients);
  return lens;
}

std::vector<Lens> every_lens() {
  using enum LensModel;
  return {lens_of(kPinhole, {}),
          lens_of(kRadtan, {-0.1, 0.02, 0.001, -0.002, 0.001, 0.01, 0.002, 0.001, 0.002, 0, 0.001, 0, 0.01, -0.02}),
          lens_of(kFisheye, {-0.04, 0.02, -0.006, 0.001}),
          lens_of(kDoubleSphere, {-0.2, 0.6}),
          lens_of(kEucm, {0.6, 1.1}),
          lens_of(kOmni, {1.2, -0.1, 0.05, 0.001, 0.002}),
          lens_of(kAdobeRectilinear, {-0.05, 0.01, 0.001}),
          lens_of(kAdobeFisheye, {-0.03, 0.002}),
          lens_of(kPtguiRectilinear, {0.01, -0.02, 0.03}),
          lens_of(kPtguiFisheye, {0.01, -0.02, 0.03}),
          lens_of(kPtguiCircular, {0, 0.01, 0})};
}

template <typename T>
uint64_t hash_of(const std::vector<T>& values) {
  return hash_bytes({reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(T)});
}

uint64_t hash_of_map(const Map& map) {
  std::vector<uint64_t> parts;
  for (const GridMap* grid : {&map.luma, &map.chroma}) {
    std::vector<int32_t> taps;
    for (const Tap& tap : grid->taps) taps.insert(taps.end(), {tap.x32, tap.y32, tap.weight, tap.camera});
    parts.insert(parts.end(), {hash_of(grid->camera), hash_of(grid->x32), hash_of(grid->y32), hash_of(taps)});
  }
  return hash_of(parts);
}

TEST(Lens, UnprojectUndoesProject) {
  for (const Lens& lens : every_lens()) {
    const LensProjector projector(lens);
    for (double theta = 0; theta < std::min(projector.limit_rad() - 0.3, 2.0); theta += 0.13) {
      const Vec3 ray = {std::sin(theta) * std::cos(7 * theta), std::sin(theta) * std::sin(7 * theta), std::cos(theta)};
      const Vec3 back = projector.unproject(projector.project(ray).value_or(Vec2{})).value_or(Vec3{});
      for (int i = 0; i < 3; ++i) EXPECT_NEAR(back[i], ray[i], 1e-8) << name_of(lens.model) << " at " << theta;
    }
  }
}

TEST(Lens, RaysThatAreNotFiniteOrPointBackwardsAreUnseen) {
  for (const Lens& lens : every_lens()) {
    const LensProjector projector(lens);
    for (const Vec3& ray : {Vec3{0, 0, -1}, Vec3{0, 0, 0}, Vec3{NAN, 0, 1}, Vec3{INFINITY, 0, 1}}) {
      EXPECT_FALSE(projector.project(ray)) << name_of(lens.model) << " " << ray[0] << " " << ray[2];
    }
  }
}

// This test also runs on aarch64. The value was made on x86-64; if it changes, so do users' tensors.
TEST(Map, IsTheSameOnEveryMachineAndInEveryRelease) {
  std::vector<CameraModel> cameras;
  for (const Lens& lens : every_lens()) {
    const auto n = static_cast<double>(cameras.size());
    cameras.push_back({{160, 120}, lens, Pose::from_rpy_deg({n, 3 + 2 * n, 33 * n}, {0.1 * n, -0.2, 1.3})});
  }
  std::vector<uint64_t> hashes;
  Map map;
  for (const ViewType type : {ViewType::kPinhole, ViewType::kGround, ViewType::kEquirect, ViewType::kCylinder}) {
    const View view = {.type = type,
                       .focal_px = {21, 20},
                       .center_px = {17.3, 11.9},
                       .rpy_deg = {1, 2, 3},
                       .metres_per_pixel = 0.3,
                       .radius_m = 9};
    for (const CameraModel& camera : cameras) {
      make_map({&camera, 1}, view, {}, {.size = {36, 24}}, map);
      hashes.push_back(hash_of_map(map));
    }
    make_map(cameras, view, {Interpolation::kArea, {}, Blend::kFeather, 10, 2}, {{36, 24}, Layout::kRgbChw}, map);
    hashes.push_back(hash_of_map(map));
  }
  EXPECT_EQ(hash_of(hashes), 7999261605232278361U);
}

TEST(Map, PastItsBudgetIsRefusedBeforeItIsAllocated) {
  const CameraModel camera = {{4096, 4096}};
  Map map;
  EXPECT_THROW(make_map({&camera, 1}, {}, {}, {.size = {16384, 16384}}, map, 1 << 20), InputError);
  EXPECT_THROW(make_map({&camera, 1}, {}, {Interpolation::kArea}, {.size = {256, 256}}, map, 8 << 20), InputError);
  EXPECT_EQ(map.bytes(), 0U);
}

TEST(Map, ALetterboxedBoxGoesBackToCameraPixels) {
  const CameraModel camera = {{1280, 720}};
  const View view = {.fit = Fit::kLetterbox};
  const auto points =
      to_camera_pixels({&camera, 1}, view, {640, 640}, std::vector<Vec2>{{100, 200}, {100, 138}, {640, 500}});
  EXPECT_EQ(points[0].value_or(CameraPoint{}).pixel, (Vec2{200.5, 120.5}));
  EXPECT_FALSE(points[1]);
  EXPECT_EQ(points[2].value_or(CameraPoint{}).pixel, (Vec2{1279.5, 719.5}));
  const std::vector<uint8_t> mask = valid_mask({&camera, 1}, view, {640, 640});
  for (size_t row = 0; row < 640; ++row) EXPECT_EQ(mask[row * 640 + 7], row >= 140 && row < 500) << row;
}

TEST(Map, AGroundPointGoesBackToTheCameraThatShowsIt) {
  const Lens lens = {.focal_px = {100, 100}, .center_px = {200, 150}};
  const std::vector<CameraModel> cameras = {{{400, 300}, lens, Pose::from_rpy_deg({0, 0, 0}, {1, 0, 2})},
                                            {{400, 300}, lens, Pose::from_rpy_deg({0, 0, 180}, {-1, 0, 1})}};
  const View view = {.type = ViewType::kGround, .center_px = {50, 50}, .metres_per_pixel = 0.5};
  // 5 m ahead and 1 m left; 5 m behind and 1 m left; under the vehicle.
  const auto points = to_camera_pixels(cameras, view, {100, 100}, std::vector<Vec2>{{48, 40}, {48, 60}, {50, 50}});
  const CameraPoint ahead = points[0].value_or(CameraPoint{}), behind = points[1].value_or(CameraPoint{});
  EXPECT_EQ(std::pair(ahead.camera, behind.camera), std::pair(0, 1));
  EXPECT_NEAR(std::hypot(ahead.pixel[0] - 175, ahead.pixel[1] - 200), 0, 1e-9);
  EXPECT_NEAR(std::hypot(behind.pixel[0] - 225, behind.pixel[1] - 175), 0, 1e-9);
  EXPECT_FALSE(points[2]);
}

TEST(Project, AWorkedPointLandsWhereItsMatricesPutIt) {
  const Lens lens = {.focal_px = {100, 100}, .center_px = {199.5, 149.5}};
  const CameraModel camera = {{400, 300}, lens, Pose::from_rpy_deg({0, 0, 90}, {1, 0, 2})};
  const View view = {.scaled_size = Size{200, 150}, .offset_px = std::array{0, -50}, .flip = true};
  // Seen from the camera: 10 m ahead, 3 m right and 2 m down. Then one behind it, and one in the rows cut off.
  const std::vector<Vec3> points_m = {{4, 10, 0}, {1, -10, 0}, {1, 10, 12}};
  const std::vector<Vec3> shown = project_points({&camera, 1}, view, {200, 100}, points_m);
  const Mat4 m = view_matrices({&camera, 1}, view, {200, 100}).image_from_vehicle;
  const Vec3 expected = {84.5, 34.5, 10};
  for (size_t row = 0; row < 3; ++row) {
    EXPECT_NEAR(shown[0][row], expected[row], 1e-9);
    EXPECT_NEAR(4 * m[4 * row] + 10 * m[4 * row + 1] + m[4 * row + 3], expected[row] * (row < 2 ? 10 : 1), 1e-9);
  }
  EXPECT_TRUE(std::isnan(shown[1][0]) && std::isnan(shown[2][0]));
}

TEST(Project, APointLandsOnTheOutputPixelThatReadsItThroughEveryLensAndView) {
  const Size size = {120, 90};
  const Vec3 point_m = {4, 0.7, 0};
  const std::vector<View> views = {
      {.type = ViewType::kPinhole, .focal_px = {50, 55}, .center_px = {60, 40}, .rpy_deg = {2, 3, 4}},
      {.type = ViewType::kCylinder, .focal_px = {30, 30}, .center_px = {60, 40}, .frame = ViewFrame::kCamera},
      {.type = ViewType::kEquirect, .radius_m = 6, .position_m = {0, 0, 1}},
      {.type = ViewType::kGround, .center_px = {60, 80}, .metres_per_pixel = 0.1},
      {.type = ViewType::kMatrix, .camera_from_output = {1.2, 0.1, 3, 0, 1.3, -2, 0.001, 0, 1}},
      {.fit = Fit::kCrop, .flip = true, .rotate_deg = 7}};
  for (const Lens& lens : every_lens()) {
    const CameraModel camera = {{160, 120}, lens, Pose::from_rpy_deg({1, 10, -5}, {1, 0, 1.2})};
    const Vec3 ray = transformed(camera.pose.optical_from_vehicle(), difference(point_m, camera.pose.position_m));
    const Vec2 expected = LensProjector(lens).project(ray).value();
    for (const View& view : views) {
      SCOPED_TRACE(fmt::format("{} {}", name_of(lens.model), name_of(view.type)));
      const Vec3 shown = project_points({&camera, 1}, view, size, {&point_m, 1})[0];
      const Vec2 read =
          to_camera_pixels({&camera, 1}, view, size, std::vector<Vec2>{{shown[0], shown[1]}})[0].value().pixel;
      EXPECT_NEAR(std::hypot(read[0] - expected[0], read[1] - expected[1]), 0, 1e-6);
    }
  }
}

TEST(Map, ReadsA1080pFrameWhoseChromaStartsAtRow1088AndNoneOfItsPadding) {
  constexpr size_t kStride = 2048, kChromaOffset = 1088 * kStride;
  const FrameLayout layout = {{1920, 1080}, PixelFormat::kNv12, {{{0, kStride}, {kChromaOffset, kStride}}}};
  std::vector<uint8_t> frame(layout.end(), 255);
  for (size_t row = 0; row < 1080; ++row) std::fill_n(&frame[row * kStride], 1920, 40);
  for (size_t row = 0; row < 540; ++row) std::fill_n(&frame[kChromaOffset + row * kStride], 1920, 90);
  const CameraModel camera = {layout.size};
  const TensorFormat format = {{64, 36}, Layout::kNv12};
  Map map;
  make_map({&camera, 1}, {.type = ViewType::kMatrix, .camera_from_output = {31, 0, -9.5, 0, 32, -9.5, 0, 0, 1}}, {},
           format, map);
  std::vector<uint8_t> tensor(format.frame_bytes()), expected(format.frame_bytes(), 90);
  std::fill_n(expected.begin(), format.size.area(), 40);
  const auto backend = make_backend("cpu");
  const auto plan = backend->make_plan(map, {&layout, 1}, format);
  plan->start(std::array{FrameBuffer{frame}}, tensor);
  backend->finish();
  EXPECT_EQ(tensor, expected);
  EXPECT_THROW(plan->start(std::array{FrameBuffer{std::span(frame).first(frame.size() - 1)}}, tensor), InputError);
}

}  // namespace
}  // namespace camwarp
