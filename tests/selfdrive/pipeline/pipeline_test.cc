#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

#include "common/error.h"
#include "selfdrive/pipeline/renderer.h"
#include "tests/selfdrive/pipeline/pipeline_bench.h"

namespace camwarp {
namespace {

using Ids = std::vector<uint64_t>;

const std::string kWithHistory = R"(
outputs:
  past: {camera: a, size: [32, 16], view: {type: resize}, layout: y, history: [-2, 0]}
  other: {camera: b, size: [32, 16], view: {type: resize}, layout: y}
)";

const std::string kTwoViews = R"(
outputs:
  near: {camera: b, size: [16, 8], view: {type: pinhole, focal: 20}, history: [-1, 0]}
  far: {camera: b, size: [16, 8], view: {type: pinhole, focal: 30}, history: [-1, 0]}
  wide: {cameras: [a, b, c], size: [64, 8], view: {type: cylinder, focal: 20}, layout: rgb_hwc, history: [-3, -1, 0]}
sets:
  views: {outputs: [near, far], stack: both}
)";

// The older and the newer frame in the latest tensor of `past`.
Ids entries(const PipelineBench& bench) {
  const Made last = bench.made("past").back();
  return {last.bytes.front(), last.bytes.back()};
}

Calibration pitch(uint64_t id, int64_t from_ms = -1, const char* camera = "b") {
  return {.camera = camera,
          .id = id,
          .rpy_rad = {0, 0.01 * static_cast<double>(id % 30), 0},
          .from_capture_ns = from_ms < 0 ? kAtOnce : from_ms * kNsPerMs};
}

struct Hooked {
  Hooked(const std::string& outputs, PipelineBench::Kind kind)
      : bench(test_rig(outputs), kind, std::unique_ptr<Backend>(backend)) {}

  HookedBackend* backend = new HookedBackend;
  PipelineBench bench;
};

TEST(History, CountsProcessedFramesAndStartsAsZerosAtAnyPace) {
  for (const auto kind : {PipelineBench::kOffline, PipelineBench::kLive, PipelineBench::kLossless}) {
    PipelineBench bench(test_rig(kWithHistory), kind);
    std::vector<Ids> got;
    for (const int id : {1, 2, 3, 6, 7, 11, 12, 13}) {
      bench.give(kA, id, 50 * id);
      got.push_back(entries(bench));
    }
    // An entry two frames back may be four periods old.
    EXPECT_EQ(got, (std::vector<Ids>{{0, 1}, {0, 2}, {1, 3}, {2, 6}, {3, 7}, {0, 11}, {0, 12}, {11, 13}}));
    EXPECT_EQ(bench.all[1].ids(-2), Ids{});
    EXPECT_EQ(bench.all[4].ids(-2), Ids{3});
  }
}

TEST(History, KeepsTheCamerasPeriodThroughLastingLossButNotWhereIdsAlwaysStepSo) {
  PipelineBench losing(test_rig(kWithHistory), PipelineBench::kLive);
  PipelineBench thinned(test_rig(kWithHistory), PipelineBench::kLive);
  losing.give(kA, 4, 200);
  for (int id = 5; id <= 200; id += 5) {
    for (PipelineBench* bench : {&losing, &thinned}) bench->give(kA, id, 50 * id);
  }
  EXPECT_EQ(entries(losing), (Ids{0, 200}));
  EXPECT_EQ(entries(thinned), (Ids{190, 200}));
}

TEST(History, IsClearedByARestartOrALongGap) {
  struct Case {
    const char* name;
    uint64_t id;
    double capture_ms;
    uint64_t stream_id;
    uint64_t older;
  };
  for (const Case& c :
       {Case{"next frame", 14, 250, 0, 12}, Case{"same id", 13, 250, 0, 12}, Case{"late at the limit", 14, 350, 0, 12},
        Case{"too late", 14, 351, 0, 0}, Case{"new stream", 14, 250, 9, 0}, Case{"id back", 1, 250, 0, 0},
        Case{"time back", 14, 199, 0, 0}}) {
    PipelineBench bench(test_rig(kWithHistory), PipelineBench::kLive);
    for (int id = 10; id <= 13; ++id) bench.give(kA, id, 50 * (id - 9));
    Frame frame = bench.frame(c.id, c.capture_ms);
    frame.info.stream_id = c.stream_id;
    bench.give(kA, frame);
    EXPECT_EQ(entries(bench), (Ids{c.older, c.id})) << c.name;
  }
}

TEST(History, NeverTakesInAFrameThatIsTornOrGoesStaleDuringTheWarp) {
  Hooked hooked(kWithHistory, PipelineBench::kLive);
  PipelineBench& bench = hooked.bench;
  for (int id = 1; id <= 3; ++id) bench.give(kA, id, 50 * id);

  std::atomic<uint64_t> stamp = 5;
  Frame torn = bench.frame(4, 200);
  torn.buffer.stamp = &stamp;
  torn.buffer.sequence = 5;
  hooked.backend->on_finish = [&] { stamp = 0; };
  bench.give(kA, torn);
  hooked.backend->on_finish = [&] { bench.now_ns += 201 * kNsPerMs; };
  bench.give(kA, 5, 250);
  hooked.backend->on_finish = {};
  EXPECT_EQ(bench.all.size(), 3U);
  EXPECT_EQ((Ids{bench.dropped(kA, Drop::kTorn), bench.dropped(kA, Drop::kStale)}), (Ids{1, 1}));

  const auto give_late = [&](int id) {
    Frame frame = bench.frame(id, 50 * id);
    frame.info.publish_ns = bench.now_ns;
    bench.give(kA, frame);
  };
  give_late(6);
  EXPECT_EQ(entries(bench), (Ids{2, 6}));
  give_late(7);
  EXPECT_EQ(entries(bench), (Ids{3, 7}));
}

TEST(Frames, BadOnesAreCountedByReason) {
  PipelineBench bench(test_rig(kWithHistory), PipelineBench::kLive);
  bench.give(kA, 1, 50);
  bench.give(kA, 1, 50);
  Frame frame = bench.frame(2, 100);
  frame.info.incomplete = true;
  bench.give(kA, frame);
  frame = bench.frame(3, 150);
  frame.layout.size.height = 8;
  bench.give(kA, frame);
  bench.now_ns = 401 * kNsPerMs;
  bench.give(kA, 4, 200);
  EXPECT_EQ(bench.all.size(), 1U);
  for (const Drop reason : {Drop::kRepeated, Drop::kIncomplete, Drop::kWrongSize, Drop::kStale}) {
    EXPECT_EQ(bench.dropped(kA, reason), 1U) << kDropNames[static_cast<size_t>(reason)];
  }
}

TEST(Frames, OfflineRefusesAnotherSizeOrAShortBuffer) {
  PipelineBench bench(test_rig(kWithHistory), PipelineBench::kOffline);
  Frame small = bench.frame(1, 0), cut = bench.frame(1, 0);
  small.layout.size.height = 8;
  cut.buffer.bytes = cut.buffer.bytes.first(700);
  EXPECT_THROW(bench.push(kA, small), InputError);
  EXPECT_THROW(bench.push(kA, cut), InputError);
}

TEST(Plans, ANewStrideHoldsUpNoOtherCamera) {
  Hooked hooked(kWithHistory, PipelineBench::kLive);
  PipelineBench& bench = hooked.bench;
  hooked.backend->is_held = true;
  bench.give(kA, bench.frame(1, 50, 48));
  bench.give(kB, 1, 50);
  EXPECT_EQ(bench.made("other").size(), 1U);
  EXPECT_EQ(bench.made("past").size(), 0U);
  hooked.backend->release();
  bench.process_until([&] { return !bench.made("past").empty(); });
  EXPECT_EQ(std::ranges::count(bench.made("past")[0].bytes, 1), 512);
}

TEST(Plans, ASetIsWarpedWithOneWait) {
  Hooked hooked(kTwoViews, PipelineBench::kOffline);
  hooked.bench.give(kB, 1, 0);
  EXPECT_EQ(hooked.bench.all.size(), 3U);
  EXPECT_EQ(hooked.backend->finishes, 1);
}

TEST(Plans, AFailedBackendIsReplacedWithoutLosingAFrameOrTheHistory) {
  Hooked hooked(kWithHistory, PipelineBench::kLive);
  for (int id = 1; id <= 2; ++id) hooked.bench.give(kA, id, 50 * id);
  hooked.backend->on_finish = [] { throw BackendError("hung"); };
  hooked.bench.give(kA, 3, 150);
  EXPECT_EQ(hooked.bench.pipeline->backend().name(), "reference");
  EXPECT_EQ(entries(hooked.bench), (Ids{1, 3}));
}

TEST(Calibrations, GiveTheBytesOfARigWithThatPose) {
  for (const bool is_openpilot : {false, true}) {
    const auto rig_with = [](const std::string& pose) {
      return parse_rig(
          {"rig.yaml", "cameras: {b: {size: [32, 16], lens: {model: pinhole, focal: 16}, pose: " + pose +
                           "}}\noutputs: {v: {camera: b, size: [32, 16], view: {type: pinhole, focal: 20}}}"});
    };
    PipelineBench fixed(rig_with(is_openpilot ? "{openpilot_rpy: [0.02, 0.1, -0.05]}" : "{rpy_deg: [3, 5, -7]}"),
                        PipelineBench::kOffline);
    PipelineBench moved(rig_with("{rpy_deg: [0, 0, 0]}"), PipelineBench::kOffline);
    fixed.noisy = moved.noisy = true;
    Calibration calibration = openpilot_calibration("b", {0.02, 0.1, -0.05});
    if (!is_openpilot) calibration.rpy_rad = {rad_from_deg(3), rad_from_deg(5), rad_from_deg(-7)};
    calibration.id = 4;
    fixed.give(0, 1, 0);
    moved.give(0, 1, 0);
    moved.pipeline->calibrate(calibration);
    moved.give(0, 1, 50);
    moved.pipeline->calibrate({.camera = "b"});
    moved.give(0, 1, 100);
    EXPECT_NE(moved.all[0].bytes, fixed.all[0].bytes);
    EXPECT_EQ(moved.all[1].bytes, fixed.all[0].bytes);
    EXPECT_EQ(moved.all[1].info.calibrations[0], calibration);
    EXPECT_EQ(moved.all[2].bytes, moved.all[0].bytes);
    EXPECT_EQ(moved.all[2].info.calibrations[0].id, 0U);
  }
}

TEST(Calibrations, InOrderTakeOverAtTheirFrame) {
  for (const auto kind : {PipelineBench::kOffline, PipelineBench::kLossless}) {
    PipelineBench bench(test_rig(kTwoViews), kind);
    bench.pipeline->calibrate(pitch(7, 100));
    bench.pipeline->calibrate(pitch(8, 151));
    for (int id = 1; id <= 5; ++id) bench.push(kB, bench.frame(id, 50 * id));
    bench.pipeline->calibrate(pitch(9));  // Not for the frames that are waiting.
    bench.give(kB, 6, 300);
    Ids used;
    for (const Made& tensor : bench.made("near")) used.push_back(tensor.info.sources.back().calibration_id);
    EXPECT_EQ(used, (Ids{0, 7, 7, 8, 8, 9}));
  }
}

TEST(Calibrations, LiveASlowBuildHoldsUpNoFrameAndAFloodIsCoalesced) {
  Hooked hooked(kTwoViews, PipelineBench::kLive);
  PipelineBench& bench = hooked.bench;
  hooked.backend->is_held = true;
  const int plans_before = hooked.backend->plans;
  for (int id = 1; id <= 200; ++id) {
    bench.pipeline->calibrate(pitch(id));
    bench.give(kB, id, 50 * id);
  }
  EXPECT_EQ(bench.made("both").size(), 200U);
  EXPECT_EQ(bench.made("both").back().info.calibrations[0].id, 0U);
  hooked.backend->release();
  bench.process_until([&] { return bench.pipeline->calibration(kB).id == 200; });
  EXPECT_LE(hooked.backend->plans - plans_before, 5);
}

TEST(Calibrations, LiveOneFromALaterTimeWaitsForIt) {
  PipelineBench bench(test_rig(kTwoViews), PipelineBench::kLive);
  bench.pipeline->calibrate(pitch(7, 100));
  bench.give(kB, 1, 50);
  bench.pipeline->settle();
  EXPECT_EQ(bench.pipeline->calibration(kB).id, 0U);
  bench.give(kB, 2, 100);
  bench.process_until([&] { return bench.pipeline->calibration(kB).id == 7; });
}

TEST(Calibrations, ABadOneLeavesTheLastGoodOne) {
  Hooked hooked(kTwoViews, PipelineBench::kLive);
  Pipeline& pipeline = *hooked.bench.pipeline;
  EXPECT_THROW(pipeline.calibrate(pitch(1, -1, "nobody")), InputError);
  EXPECT_THROW(pipeline.calibrate({.camera = "b", .id = 1, .rpy_rad = {0, NAN, 0}}), InputError);
  hooked.backend->refuses_plans = true;
  pipeline.calibrate(pitch(2));
  hooked.bench.process_until([&] { return pipeline.plan_failures() == 2; });
  hooked.bench.give(kB, 1, 50);
  EXPECT_EQ(hooked.bench.made("near").at(0).info.calibrations[0].id, 0U);
  EXPECT_EQ(pipeline.last_plan_error(), "no memory for a plan");
}

// Which plan a frame meets here is up to the scheduler; the metadata alone must explain every byte.
TEST(Renderer, ReproducesAnUnrulyLiveRunFromItsMetadata) {
  const Rig rig = test_rig(kTwoViews);
  PipelineBench bench(rig, PipelineBench::kLive);
  bench.noisy = true;
  std::mt19937 random(5);
  std::map<uint64_t, Frame> frames;
  std::map<uint64_t, Calibration> calibrations;
  std::array<uint64_t, 3> streams{};
  for (int tick = 1; tick <= 400; ++tick) {
    for (const int source : {kA, kB, kC}) {
      if (random() % 10 == 0 || (source == kC && tick % 50 > 30)) continue;
      streams[source] += random() % 60 == 0 ? 1 : 0;
      Frame frame = bench.frame(tick, 50 * tick + source, 32 + streams[source] % 3 * 8);
      frame.info.stream_id = streams[source];
      frames[frame.info.sequence] = frame;
      bench.give(source, frame);
    }
    if (random() % 3 != 0) continue;
    const int camera = tick % 2 == 0 ? kB : kC;
    bench.pipeline->calibrate(calibrations[tick] = pitch(tick, -1, camera == kB ? "b" : "c"));
    if (random() % 2 == 0)
      bench.process_until([&] { return bench.pipeline->calibration(camera).id == uint64_t(tick); });
  }

  const std::unique_ptr<Backend> reference = make_backend("reference");
  TensorRenderer renderer(rig, *reference);
  const auto find_calibration = [&](const TensorSource& source) { return &calibrations.at(source.calibration_id); };
  ASSERT_GT(bench.made("wide").size(), 200U);
  std::ranges::reverse(bench.all);
  for (const Made& tensor : bench.all) {
    std::vector<uint8_t> again(tensor.bytes.size());
    const auto find_frame = [&](int, const TensorSource& source) { return &frames.at(source.sequence); };
    ASSERT_TRUE(renderer.render(tensor.info, find_frame, find_calibration, again));
    ASSERT_EQ(again, tensor.bytes) << tensor.info.output << " " << tensor.info.set_number;
    ASSERT_FALSE(
        renderer.render(tensor.info, [](int, const TensorSource&) { return nullptr; }, find_calibration, again));
  }
}

}  // namespace
}  // namespace camwarp
