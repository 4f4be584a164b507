#include "selfdrive/pipeline/tensor_geometry.h"

#include <gtest/gtest.h>

#include <cmath>

#include "common/error.h"
#include "tests/selfdrive/pipeline/pipeline_bench.h"

namespace camwarp {
namespace {

constexpr int kLeft = 0, kAhead = 1, kRight = 2;

TEST(TensorGeometry, APointGoesBackThroughThePoseThatMadeTheTensor) {
  const Rig rig = test_rig(R"(
outputs:
  plain: {camera: a, size: [8, 4], view: {type: resize}}
  level: {camera: b, size: [8, 4], view: {type: pinhole, focal: 4}}
sets:
  both: {outputs: [plain, level], stack: batch}
)");
  PipelineBench bench(rig, PipelineBench::kOffline);
  for (const int frame : {0, 1}) {
    if (frame == 1) bench.pipeline->calibrate({.camera = "b", .id = 7, .rpy_rad = {0, 0, std::atan(0.5)}});
    for (const int source : {kLeft, kAhead}) bench.give(source, 1, 50 * frame);
  }
  const std::vector<Made> batches = bench.made("batch");
  ASSERT_EQ(batches.size(), 2U);
  const auto expect_middle_at = [&](int frame, int part, int camera, double x) {
    const TensorGeometry geometry(rig, batches[frame].info, part);
    const CameraPoint point = geometry.to_camera_pixels(std::vector<Vec2>{{3.5, 1.5}})[0].value_or(CameraPoint{-1});
    EXPECT_EQ(point.camera, camera);
    EXPECT_NEAR(std::hypot(point.pixel[0] - x, point.pixel[1] - 7.5), 0, 1e-9);
  };
  expect_middle_at(0, 1, kAhead, 15.5);
  expect_middle_at(1, 1, kAhead, 23.5);  // Turned left, it has the road ahead half a focal length to the right.
  expect_middle_at(1, 0, kLeft, 15.5);
  const Vec3 seen = TensorGeometry(rig, batches[1].info, 1).project(std::vector<Vec3>{{8, -2, 1}})[0];
  EXPECT_NEAR(std::hypot(seen[0] - 4.5, seen[1] - 1, seen[2] - 8), 0, 1e-9);
  EXPECT_THROW(TensorGeometry(rig, batches[0].info, 2), InputError);
}

TEST(TensorGeometry, TheMaskLeavesOutAllThatAMissingCameraHasAShareIn) {
  for (const std::string blend : {"none", "feather"}) {
    const Rig rig = test_rig("outputs: {out: {cameras: [c, b], size: [120, 60], view: {type: equirect}, layout: y, " +
                             ("border_value: 0, blend: " + blend) + "}}");
    PipelineBench bench(rig, PipelineBench::kOffline);
    for (const int source : {kAhead, kRight}) bench.give(source, 255, 0);
    bench.pipeline->end_source(kRight);
    bench.give(kAhead, 255, 50);
    bench.pipeline->flush();
    ASSERT_EQ(bench.all.size(), 2U);
    EXPECT_LT(std::ranges::count(bench.all[1].bytes, 255), std::ranges::count(bench.all[0].bytes, 255));

    for (const Made& tensor : bench.all) {
      const std::vector<uint8_t> mask = TensorGeometry(rig, tensor.info).valid_mask();
      ASSERT_EQ(mask.size(), tensor.bytes.size());
      int too_faint_to_show = 0;
      for (size_t i = 0; i < mask.size(); ++i) {
        if (mask[i] != 0) {
          ASSERT_EQ(tensor.bytes[i], 255) << blend << " " << i;
        }
        too_faint_to_show += mask[i] == 0 && tensor.bytes[i] == 255;
      }
      EXPECT_LE(too_faint_to_show, blend == "none" ? 0 : 8);
    }
  }
}

}  // namespace
}  // namespace camwarp
