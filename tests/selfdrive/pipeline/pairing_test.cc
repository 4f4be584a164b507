#include <gtest/gtest.h>

#include <random>

#include "tests/selfdrive/pipeline/pipeline_bench.h"

namespace camwarp {
namespace {

using Ids = std::vector<uint64_t>;
using Names = std::vector<std::string>;

const std::string kSet = R"(
outputs:
  left: {camera: a, size: [32, 16], view: {type: resize}, layout: y}
  ahead: {camera: b, size: [32, 16], view: {type: resize}, layout: y}
  alone: {camera: a, size: [32, 16], view: {type: resize}, layout: y}
sets:
  pair: {outputs: [left, ahead], tolerance_ms: 10, stack: both}
)";

// Columns 8, 32 and 56 of the middle row show a, b and c.
const std::string kStitched = R"(
outputs:
  wide: {cameras: [a, b, c], size: [64, 8], view: {type: cylinder, focal: 20}, layout: y, border_value: [200, 0, 0]}
)";

Ids seen(const Made& wide) { return {wide.bytes[4 * 64 + 8], wide.bytes[4 * 64 + 32], wide.bytes[4 * 64 + 56]}; }

class AnyPace : public testing::TestWithParam<PipelineBench::Kind> {};
INSTANTIATE_TEST_SUITE_P(Pairing, AnyPace,
                         testing::Values(PipelineBench::kOffline, PipelineBench::kLive, PipelineBench::kLossless));

TEST_P(AnyPace, PairsByCaptureTimeWhenIdsFallOutOfStep) {
  PipelineBench bench(test_rig(kSet), GetParam());
  for (int tick = 1; tick <= 5; ++tick) {
    bench.give(kA, tick, 50 * tick);
    if (tick != 3) bench.give(kB, 100 + tick - (tick > 3 ? 1 : 0), 50 * tick + 2);
  }
  const std::vector<Made> both = bench.made("both");
  ASSERT_EQ(both.size(), 4U);
  EXPECT_EQ(both[2].ids(), (Ids{4, 103}));
  EXPECT_EQ(both[2].info.shape, (std::vector<int64_t>{2, 16, 32}));
  EXPECT_EQ((Ids{both[2].bytes[511], both[2].bytes[512]}), (Ids{4, 103}));
  EXPECT_EQ(both[2].info.skew_ns, 2 * kNsPerMs);
  for (const char* output : {"left", "ahead", "both"}) EXPECT_EQ(bench.made(output)[3].info.set_number, 4U);
  EXPECT_EQ(bench.dropped(kA, Drop::kUnpaired), 1U);
  EXPECT_EQ(bench.made("alone").size(), 5U);
}

TEST_P(AnyPace, CamerasThatRestartTogetherLoseNoSet) {
  PipelineBench bench(test_rig(kSet), GetParam());
  for (int tick = 1; tick <= 4; ++tick) {
    for (const int source : {kA, kB}) bench.give(source, (tick - 1) % 2, 50 * tick + source);
  }
  EXPECT_EQ(bench.made("both").size(), 4U);
}

TEST_P(AnyPace, DriftEndsSetsAtTheToleranceAndShowsAsSkew) {
  PipelineBench bench(test_rig(kSet), GetParam());
  for (int tick = 0; tick < 130; ++tick) {
    bench.give(kA, tick, 50 * tick);
    bench.give(kB, tick, 50.1 * tick);
  }
  ASSERT_EQ(bench.made("both").size(), 101U);
  EXPECT_EQ(bench.made("both").back().info.skew_ns, 10 * kNsPerMs);
  EXPECT_EQ(bench.pipeline->stats(kB).skew_ns, 12'900'000);
  EXPECT_EQ(bench.made("alone").size(), 130U);
}

TEST_P(AnyPace, HasNoBuiltInRate) {
  PipelineBench bench(test_rig(kSet), GetParam());
  std::mt19937 random(1);
  double time_ms = 0;
  for (int tick = 0; tick < 200; ++tick) {
    time_ms += tick < 150 ? 33 + random() % 34 : 3000;
    bench.give(tick % 2, tick, time_ms);
    bench.give(1 - tick % 2, tick, time_ms + 1);
  }
  EXPECT_EQ(bench.made("both").size(), 200U);
}

TEST_P(AnyPace, OneLostFrameDoesNotPutAStitchedCameraOutOfStep) {
  PipelineBench bench(test_rig(kStitched), GetParam());
  for (int tick = 1; tick <= 9; ++tick) {
    for (const int source : {kB, kA, kC}) {
      if (tick != 5 || source != kB) bench.give(source, tick, 33 * tick);
    }
  }
  for (const Made& wide : bench.all) {
    const uint64_t tick = wide.ids()[0];
    EXPECT_EQ(seen(wide), (Ids{tick, tick == 5 ? 200 : tick, tick}));
  }
  EXPECT_EQ(bench.all.size(), 9U);
}

TEST_P(AnyPace, StitchesFreeRunningCamerasAtAnyPhase) {
  for (int phase = 1; phase < 16; ++phase) {
    PipelineBench bench(test_rig(kStitched), GetParam());
    for (int tick = 0; tick < 20; ++tick) {
      for (const int source : {kA, kB, kC})
        bench.give(source, tick, 33 * tick + (source == 0 ? 0 : 16 * source - phase));
    }
    ASSERT_GE(bench.all.size(), 19U);
    for (const Made& wide : std::span(bench.all).subspan(3)) EXPECT_EQ(wide.info.missing_cameras, Names{}) << phase;
  }
}

TEST(Pairing, LiveWorksOnTheNewestSet) {
  PipelineBench bench(test_rig(kSet), PipelineBench::kLive);
  bench.now_ns = 150 * kNsPerMs;
  for (int tick = 1; tick <= 3; ++tick) bench.push(kA, bench.frame(tick, 50 * tick));
  for (int tick = 1; tick <= 2; ++tick) bench.push(kB, bench.frame(tick, 50 * tick));
  bench.process();
  ASSERT_EQ(bench.all.size(), 4U);
  EXPECT_EQ(bench.made("both")[0].ids(), (Ids{2, 2}));
  EXPECT_EQ(bench.made("alone")[0].ids(), Ids{3});
  EXPECT_EQ(bench.dropped(kA, Drop::kSuperseded), 2U);  // Frame 1 counts once, though two groups passed it over.
}

TEST(Pairing, ACameraDeliveredMoreThanAFrameLateStillPairs) {
  PipelineBench bench(test_rig(kSet), PipelineBench::kLive);
  for (int tick = 0; tick < 20; ++tick) {
    bench.give(kA, tick, 50 * tick);
    if (tick > 0) bench.give(kB, tick - 1, 50 * (tick - 1));
  }
  EXPECT_EQ(bench.made("both").size(), 19U);
}

TEST(Pairing, WaitingIsBoundedAndLetsGoOfTheFrame) {
  PipelineBench bench(test_rig(kSet), PipelineBench::kLive);
  Frame frame = bench.frame(1, 50);
  const std::weak_ptr<const void> memory = frame.buffer.owner;
  bench.give(kA, std::exchange(frame, {}));
  EXPECT_EQ(bench.made("alone").size(), 1U);
  EXPECT_FALSE(memory.expired());
  ASSERT_EQ(bench.retry_ns, 150 * kNsPerMs);
  bench.process_at(150);
  EXPECT_TRUE(memory.expired());
  EXPECT_EQ(bench.dropped(kA, Drop::kUnpaired), 1U);
  EXPECT_EQ(bench.retry_ns, kNever);
}

TEST(Pairing, AStitchedOutputGoesOnWithoutACameraAndTakesItBack) {
  PipelineBench bench(test_rig(kStitched), PipelineBench::kLive);
  for (int tick = 1; tick <= 14; ++tick) {
    for (const int source : {kA, kB, kC}) {
      if (source != kC || tick < 4 || tick > 10) bench.give(source, tick, 50 * tick);
    }
    if (tick >= 7 && tick <= 11) {  // No longer waited for.
      EXPECT_EQ(seen(bench.all.back()), (Ids{uint64_t(tick), uint64_t(tick), 200}));
      EXPECT_EQ(bench.all.back().info.missing_cameras, Names{"c"});
    } else if (tick > 11) {
      EXPECT_EQ(seen(bench.all.back()), Ids(3, tick));
      EXPECT_EQ(bench.all.back().info.missing_cameras, Names{});
    }
  }
}

TEST(Pairing, AStitchedCameraOnAnotherClockIsMissingRatherThanAlternating) {
  for (const int offset_ms : {-1'000'000, 1'000'000}) {
    PipelineBench bench(test_rig(kStitched), PipelineBench::kLive);
    for (int tick = 1; tick <= 30; ++tick) {
      for (const int source : {kA, kB, kC}) {
        Frame frame = bench.frame(tick, 50 * tick);
        if (source == kC) frame.info.capture_ns += offset_ms * kNsPerMs;
        bench.give(source, frame);
      }
    }
    ASSERT_GE(bench.all.size(), 25U);
    for (const Made& wide : std::span(bench.all).last(20)) EXPECT_EQ(wide.info.missing_cameras, Names{"c"});
  }
}

TEST(Pairing, LosslessInAnyOrderOfArrivalEqualsOffline) {
  for (int seed = 0; seed < 30; ++seed) {
    const Rig rig = test_rig(seed % 2 == 0 ? kSet : kStitched);
    PipelineBench offline(rig, PipelineBench::kOffline), lossless(rig, PipelineBench::kLossless);
    std::mt19937 random(seed);
    std::array<std::deque<Frame>, 3> queues;
    for (int tick = 1; tick < 60; ++tick) {
      for (const int source : {kA, kB, kC}) {
        if (random() % 6 == 0) continue;
        offline.give(source, tick, 40 * tick + source);
        queues[source].push_back(lossless.frame(tick, 40 * tick + source));
      }
    }
    offline.pipeline->flush();
    while (!queues[0].empty() || !queues[1].empty() || !queues[2].empty()) {
      const int source = static_cast<int>(random() % 3);
      lossless.is_full = random() % 3 == 0;
      if (!queues[source].empty() && lossless.pipeline->has_room(source)) {
        lossless.push(source, queues[source].front());
        queues[source].pop_front();
        if (queues[source].empty()) lossless.pipeline->end_source(source);
      }
      const size_t before = lossless.all.size();
      lossless.process();
      ASSERT_TRUE(!lossless.is_full || lossless.all.size() == before);
    }
    lossless.is_full = false;
    lossless.process();
    const char* output = seed % 2 == 0 ? "both" : "wide";
    const std::vector<Made> want = offline.made(output), got = lossless.made(output);
    ASSERT_EQ(got.size(), want.size()) << seed;
    ASSERT_GT(got.size(), 25U);
    for (size_t index = 0; index < got.size(); ++index) ASSERT_EQ(got[index].bytes, want[index].bytes) << seed;
  }
}

TEST(Pairing, TilesShareTheirFrame) {
  PipelineBench bench(parse_rig({"rig.yaml", R"(
cameras:
  top: {source: quad, region: [0, 0, 32, 8]}
  bottom: {source: quad, region: [0, 8, 32, 8]}
outputs:
  upper: {camera: top, size: [32, 8], view: {type: resize}, layout: y}
  lower: {camera: bottom, size: [32, 8], view: {type: resize}, layout: y}
sets:
  halves: {outputs: [upper, lower], stack: whole}
)"}),
                      PipelineBench::kOffline);
  bench.noisy = true;
  const Frame frame = bench.frame(1, 0);
  bench.give(0, frame);
  EXPECT_TRUE(std::ranges::equal(bench.made("whole").at(0).bytes, frame.buffer.bytes.first(512)));
}

TEST_P(AnyPace, SurvivesTimesAtTheEndsOfTheirRange) {
  PipelineBench bench(test_rig(kStitched), GetParam());
  std::mt19937 random(3);
  const std::array<int64_t, 5> times = {INT64_MIN, INT64_MIN + 1, 0, INT64_MAX - 1, INT64_MAX};
  for (int tick = 0; tick < 300; ++tick) {
    Frame frame = bench.frame(0, 0);
    frame.info.capture_ns = times[random() % 5];
    frame.info.publish_ns = times[random() % 5];
    bench.push(tick % 3, frame);
    bench.process();
  }
  bench.process_at(10'000);
  for (int tick = 1; tick <= 3; ++tick) {
    for (const int source : {kA, kB, kC}) {
      Frame frame = bench.frame(tick, 10'000 + 50 * tick);
      frame.info.stream_id = 2;
      bench.give(source, frame);
    }
  }
  EXPECT_EQ(seen(bench.all.back()), Ids(3, 3));
}

}  // namespace
}  // namespace camwarp
