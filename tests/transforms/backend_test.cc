#include <cstdlib>

#include "common/error.h"
#include "tests/transforms/warp_cases.h"
#include "transforms/geometry/make_map.h"

namespace camwarp {
namespace {

// Emulators set this lower, and the full run higher.
unsigned random_jobs(unsigned usual) {
  const char* jobs = std::getenv("CAMWARP_TEST_JOBS");
  return jobs != nullptr ? std::stoul(jobs) : usual;
}

std::vector<uint8_t> warp(Backend& backend, const WarpJob& job, std::vector<uint8_t> frame) {
  frame.resize(job.layouts[0].end());
  std::vector<uint8_t> tensor(job.format.frame_bytes());
  const std::unique_ptr<Plan> plan = backend.make_plan(job.reads, job.layouts, job.format);
  plan->start(std::array{FrameBuffer{frame}}, tensor);
  backend.finish();
  return tensor;
}

class EveryBackend : public testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<Backend> backend_ = make_backend(GetParam());
};

TEST_P(EveryBackend, BlendsAsWorkedByHand) {
  const auto at = [&](int x32, int y32) {
    return warp(*backend_, luma_job({2, 2}, {1, 1}, 0, x32, y32), {10, 20, 30, 61})[0];
  };
  EXPECT_EQ(at(16, 0), 15);
  EXPECT_EQ(at(0, 16), 20);
  EXPECT_EQ(at(16, 32), 46);  // 45.5 rounds up.
  EXPECT_EQ(at(8, 24), 31);   // (24*8*10 + 8*8*20 + 24*24*30 + 8*24*61) / 1024 = 31.44
}

TEST_P(EveryBackend, AppliesBordersAsWorkedByHand) {
  using Row = std::vector<uint8_t>;
  const auto row = [&](Border border) {
    return warp(*backend_, luma_job({3, 1}, {11, 1}, 32, -128, 0, border), {1, 2, 3});
  };
  EXPECT_EQ(row(Border::kReplicate), (Row{1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3}));
  EXPECT_EQ(row(Border::kConstant), (Row{0, 0, 0, 0, 1, 2, 3, 0, 0, 0, 0}));
  EXPECT_EQ(row(Border::kReflect), (Row{3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1}));
  EXPECT_EQ(row(Border::kReflect101), (Row{1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3}));
  EXPECT_EQ(row(Border::kWrap), (Row{3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1}));
}

TEST_P(EveryBackend, PacksYuv6WithTheNextRowAsChannelOne) {
  WarpJob job = luma_job({2, 2}, {2, 2}, 32, 0, 0);
  job.format.layout = Layout::kYuv6;
  map_of(job).chroma = {{1, 1}, {0}, {0}, {0}};
  EXPECT_EQ(warp(*backend_, job, {1, 2, 3, 4, 5, 6}), (std::vector<uint8_t>{1, 3, 2, 4, 5, 6}));
  job.layouts[0].format = PixelFormat::kNv21;
  EXPECT_EQ(warp(*backend_, job, {1, 2, 3, 4, 5, 6}), (std::vector<uint8_t>{1, 3, 2, 4, 6, 5}));
}

TEST_P(EveryBackend, RefusesBuffersAndMapsThatDoNotFit) {
  WarpJob job = luma_job({8, 8}, {4, 4}, 32, 0, 0);
  const std::unique_ptr<Plan> plan = backend_->make_plan(job.reads, job.layouts, job.format);
  std::vector<uint8_t> frame(96), tensor(16);
  EXPECT_THROW(plan->start(std::array{FrameBuffer{std::span(frame).first(95)}}, tensor), InputError);
  EXPECT_THROW(plan->start(std::array{FrameBuffer{frame}}, std::span(tensor).first(15)), InputError);
  map_of(job).luma.camera[3] = 1;
  EXPECT_THROW(backend_->make_plan(job.reads, job.layouts, job.format), InputError);
}

class FastBackend : public EveryBackend {};

TEST_P(FastBackend, MatchesTheReferenceOnRandomJobs) { expect_random_jobs_match(*backend_, random_jobs(400)); }

TEST_P(FastBackend, MatchesTheReferenceOnRandomResizes) { expect_random_resizes_match(*backend_, random_jobs(400)); }

TEST_P(FastBackend, MatchesTheReferenceUpToTheLastByte) {
  for (const int step32 : {16, 32, 45, 93, 150}) {
    for (const int fraction : {0, 31}) {
      const int corner = 32 * 199 - 39 * step32 - fraction;
      WarpJob job = luma_job({200, 200}, {40, 40}, step32, corner, corner);
      // With chroma first, the buffer ends with the last luma sample.
      job.layouts[0].planes = {PlaneLayout{20000, 200}, PlaneLayout{0, 200}};
      EXPECT_TRUE(matches_reference(*backend_, job, 2)) << step32;
    }
  }
}

TEST_P(FastBackend, MatchesTheReferenceForEveryPairOfFractions) {
  EXPECT_TRUE(matches_reference(*backend_, luma_job({300, 300}, {288, 256}, 33, 0, 0), 2));
}

TEST_P(FastBackend, MatchesTheReferenceOnADetectorsInput) {
  WarpJob job = luma_job({200, 100}, {64, 28}, 96, 32, 32);
  map_of(job).chroma = std::get<Map>(luma_job({100, 50}, {64, 28}, 48, 8, 8).reads).luma;
  job.format.dtype = DType::kFloat32;
  job.format.normalize = {255, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
  // One band is a bar, one is half a bar, and two are whole.
  for (GridMap* grid : {&map_of(job).luma, &map_of(job).chroma}) std::fill_n(grid->camera.begin(), 64 * 12, kNoCamera);
  for (const Layout layout : {Layout::kRgbChw, Layout::kBgrChw}) {
    for (const ColorRange range : {ColorRange::kLimited, ColorRange::kFull}) {
      job.format.layout = layout;
      job.format.color.range = range;
      EXPECT_TRUE(matches_reference(*backend_, job, 1));
    }
  }
}

std::vector<std::string> fast_backends() {
  std::vector<std::string> names = cpu_backend_names();
  names.emplace_back("opencl");
  return names;
}

std::string test_name(const testing::TestParamInfo<std::string>& info) {
  return info.param.substr(info.param.find(':') + 1);
}

INSTANTIATE_TEST_SUITE_P(Fast, EveryBackend, testing::ValuesIn(fast_backends()), test_name);
INSTANTIATE_TEST_SUITE_P(Plain, EveryBackend, testing::Values("reference"), test_name);
INSTANTIATE_TEST_SUITE_P(All, FastBackend, testing::ValuesIn(fast_backends()), test_name);

TEST(SingleUsePlan, HasTheBytesOfTheMapsPlan) {
  for (const std::string& name : cpu_backend_names()) {
    SCOPED_TRACE(name);
    expect_single_use_plans_match(*make_backend(name), random_jobs(400));
  }
}

TEST(CpuThreads, ShareALargeOutputWithoutChangingIt) {
  const std::unique_ptr<Backend> backend = make_backend("cpu", {.threads = 3});
  for (unsigned seed = 0; seed < 3; ++seed) {
    EXPECT_TRUE(matches_reference(*backend, luma_job({700, 500}, {640, 404}, 37, 5, 9), seed));
  }
  for (unsigned seed = 0, large = 0; large < kInterpolationNames.size(); ++seed) {
    const WarpJob job = random_resize_job(seed * kInterpolationNames.size() + large, 800);
    if (job.format.size.area() < 200'000 || job.layouts[0].size.area() > 500'000) continue;
    EXPECT_TRUE(matches_reference(*backend, job, large++));
  }
}

// Writes nothing.
class BrokenBackend : public Backend {
 public:
  struct IdlePlan : Plan {
    void start(std::span<const FrameBuffer>, std::span<uint8_t>) override {}
    size_t bytes() const override { return 0; }
  };
  std::string name() const override { return "broken"; }
  std::string description() const override { return ""; }
  std::unique_ptr<Plan> make_plan(const Reads&, std::span<const FrameLayout>, const TensorFormat&) override {
    return std::make_unique<IdlePlan>();
  }
};

TEST(BackendCheck, TellsRightBytesFromWrongOnes) {
  const std::array jobs = {random_job(1), random_job(2)};
  const BackendReport good = check_backend(*make_backend("cpu"), jobs);
  EXPECT_EQ(good.failure, "");
  EXPECT_GT(good.warp_us, 0);
  BrokenBackend broken;
  EXPECT_NE(check_backend(broken, jobs).failure.find("but the reference has"), std::string::npos);
}

}  // namespace
}  // namespace camwarp
