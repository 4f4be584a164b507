// How frames reach an OpenCL device. test_opencl_drivers.py runs these again behind each kind of driver.

#include <sys/mman.h>
#include <sys/time.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "common/fd.h"
#include "tests/transforms/warp_cases.h"
#include "transforms/geometry/make_map.h"

namespace camwarp {
namespace {

constexpr Size kFrame = {256, 200}, kCrop = {64, 20};
constexpr int kCropTop = 50;

Reads crop(const TensorFormat& format) {
  Map map;
  make_map(std::array{CameraModel{kFrame}},
           {.type = ViewType::kMatrix, .camera_from_output = {1, 0, 0, 0, 1, kCropTop, 0, 0, 1}}, {}, format, map);
  return map;
}

// A crop of rows 50 to 69, from a slot that is read-only here and rewritten for each frame.
void expect_fresh_frames(bool dma_buf, size_t spare_bytes) {
  const FrameLayout layout = FrameLayout::packed(kFrame);
  const size_t slot_bytes = layout.end() + spare_bytes;
  const UniqueFd memory(::memfd_create(dma_buf ? "dmabuf" : "slot", MFD_CLOEXEC));
  ASSERT_EQ(::ftruncate(memory.get(), static_cast<off_t>(slot_bytes)), 0);
  const Mapping producer(memory.get(), slot_bytes, Mapping::Access::kReadWrite);
  const Mapping slot(memory.get(), slot_bytes, Mapping::Access::kReadOnly);
  const FrameBuffer frame{slot.bytes(), new_buffer_id(), dma_buf ? memory.get() : -1};

  const TensorFormat format = {.size = kCrop, .layout = Layout::kY};
  const std::unique_ptr<Backend> backend = make_backend("opencl", {.timeout_ms = 60'000});
  const std::unique_ptr<Plan> plan = backend->make_plan(crop(format), {&layout, 1}, format);
  for (int round = 1; round <= 4; ++round) {
    for (size_t i = 0; i < slot_bytes; ++i) producer.data()[i] = static_cast<uint8_t>(i / 7 + round);
    std::vector<uint8_t> tensor(kCrop.area());
    plan->start({&frame, 1}, tensor);
    backend->finish();
    for (size_t y = 0; y < kCrop.height; ++y) {
      ASSERT_EQ(std::memcmp(&tensor[y * kCrop.width], slot.data() + (kCropTop + y) * kFrame.width, kCrop.width), 0)
          << "frame " << round << ", row " << y;
    }
  }
  backend->forget_buffers();
}

TEST(OpenClFrames, RingSlot) { expect_fresh_frames(false, 0); }
TEST(OpenClFrames, DmaBuf) { expect_fresh_frames(true, 4096); }
TEST(OpenClFrames, DmaBufWithoutPadding) { expect_fresh_frames(true, 0); }

TEST(OpenClFrames, RandomJobs) { expect_random_jobs_match(*make_backend("opencl"), 24); }

// The start-up check of every format and kind of reads, with sizes at which few rows are read and bars are left.
TEST(OpenClFrames, EveryFormatAndResize) {
  const std::unique_ptr<Backend> backend = make_backend("opencl");
  unsigned seed = 0;
  for (const PixelFormatInfo& info : kPixelFormats) {
    for (size_t interpolation = 0; interpolation <= kInterpolationNames.size(); ++interpolation, ++seed) {
      WarpJob job = {.layouts = {FrameLayout::packed({45, 38}, info.format)},
                     .format = {.size = {22, 16},
                                .layout = static_cast<Layout>((seed + seed / 8) % kLayoutNames.size()),
                                .dtype = seed % 3 == 0 ? DType::kFloat16 : DType::kUint8,
                                .border_value = {40, 90, 200},
                                .pad_after_normalize = seed % 5 < 2}};
      View view = {
          .scaled_size = Size{19, 21}, .offset_px = std::array{2, seed % 2 == 0 ? 5 : -11}, .flip = seed % 7 < 3};
      Sampling sampling = {static_cast<Interpolation>(interpolation % kInterpolationNames.size())};
      if (is_exact_resize(sampling.interpolation) && seed % 3 == 1) view.rotate_deg = 17;
      if (interpolation == kInterpolationNames.size()) {
        view = {.type = ViewType::kMatrix, .camera_from_output = {2.9, 0.4, -3, -0.3, 3.6, 4, 0, 0, 1}};
        sampling.border = Border::kConstant;
      }
      make_reads(std::array{CameraModel{job.layouts[0].size}}, {&info.format, 1}, view, sampling, job.format,
                 job.reads);
      EXPECT_EQ(check_backend(*backend, {&job, 1}).failure, "") << info.name << ", case " << interpolation;
    }
  }
}

TEST(OpenClFaults, LeaveTheTensorUntouched) {
  const char* trigger = std::getenv("CAMWARP_TEST_DRIVER_TRIGGER");
  if (trigger == nullptr) GTEST_SKIP() << "test_opencl_drivers.py runs this behind a failing driver";
  const FrameLayout layout = FrameLayout::packed(kFrame);
  const TensorFormat format = {.size = kCrop, .layout = Layout::kY};
  const std::unique_ptr<Backend> backend = make_backend("opencl");
  const std::unique_ptr<Plan> plan = backend->make_plan(crop(format), {&layout, 1}, format);
  std::vector<uint8_t> frame(layout.end(), 7), tensor(kCrop.area());
  const auto warp = [&] {
    std::ranges::fill(tensor, 0);
    plan->start(std::array{FrameBuffer{frame}}, tensor);
    backend->finish();
  };
  warp();
  EXPECT_EQ(tensor, std::vector<uint8_t>(kCrop.area(), 7));
  std::ofstream(trigger).close();
  EXPECT_THROW(warp(), BackendError);
  EXPECT_EQ(tensor, std::vector<uint8_t>(kCrop.area(), 0));
}

// Drivers do not survive a fork, so this needs a process in which none has run.
TEST(OpenClProbe, DISABLED_OutlastsSignalsAndSlowFirstLaunches) {
  const struct sigaction ignore = {{[](int) {}}};
  ASSERT_EQ(::sigaction(SIGALRM, &ignore, nullptr), 0);
  const itimerval often = {{0, 2000}, {0, 2000}}, never = {};
  ASSERT_EQ(::setitimer(ITIMER_REAL, &often, nullptr), 0);
  const TensorFormat format = {.size = kCrop, .layout = Layout::kY};
  const std::array jobs = {WarpJob{crop(format), {FrameLayout::packed(kFrame)}, format}};
  const std::vector<BackendReport> reports = rank_backends(jobs, {.timeout_ms = kDeviceTimeoutMs});
  ::setitimer(ITIMER_REAL, &never, nullptr);
  EXPECT_EQ(std::ranges::count(reports, "opencl:0", &BackendReport::name), 1);
  for (const BackendReport& report : reports) EXPECT_EQ(report.failure, "") << report.name;
}

}  // namespace
}  // namespace camwarp
