// How frames reach an OpenCL device. test_opencl_drivers.py runs these again behind each kind of driver.

#include <sys/mman.h>

#include <cstring>

#include "common/fd.h"
#include "tests/transforms/warp_cases.h"

namespace camwarp {
namespace {

constexpr Size kFrame = {256, 200}, kCrop = {64, 20};
constexpr int kCropTop = 50;

// A crop of rows 50 to 69, from a slot that is read-only here and rewritten for each frame.
void expect_fresh_frames(bool dma_buf, size_t spare_bytes) {
  const FrameLayout layout = FrameLayout::packed(kFrame);
  const size_t slot_bytes = layout.end() + spare_bytes;
  const UniqueFd memory(::memfd_create(dma_buf ? "dmabuf" : "slot", MFD_CLOEXEC));
  ASSERT_EQ(::ftruncate(memory.get(), static_cast<off_t>(slot_bytes)), 0);
  const Mapping producer(memory.get(), slot_bytes, Mapping::Access::kReadWrite);
  const Mapping slot(memory.get(), slot_bytes, Mapping::Access::kReadOnly);
  const FrameBuffer frame{slot.bytes(), new_buffer_id(), dma_buf ? memory.get() : -1};

  const WarpJob job = luma_job(kFrame, kCrop, 32, 0, 32 * kCropTop);
  const std::unique_ptr<Backend> backend = make_backend("opencl", {.timeout_ms = 60'000});
  const std::unique_ptr<Plan> plan = backend->make_plan(job.map, job.layouts, job.format);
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

}  // namespace
}  // namespace camwarp
