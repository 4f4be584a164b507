// The age of live frames, their ids and pictures, cameras that fire in turn, and outputs on threads of their own.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <thread>

#include "selfdrive/pipeline/frame_ids.h"
#include "tests/selfdrive/pipeline/pipeline_bench.h"

namespace camwarp {
namespace {

using Counts = std::vector<uint64_t>;
constexpr double kHourMs = 3'600'000;

// One camera with the default `max_age_ms` of 200.
class OneCamera : public PipelineBench {
 public:
  explicit OneCamera(const std::string& clock = "own")
      : PipelineBench(parse_rig({"rig.yaml", "cameras: {a: {size: [32, 16], clock: " + clock + R"(}}
outputs: {copy: {camera: a, size: [32, 16], view: {type: resize}, layout: y}})"}),
                      kLive) {}

  // True if it made a tensor.
  bool send(Frame frame, double publish_ms) {
    frame.info.publish_ns = std::llround(publish_ms * kNsPerMs);
    const size_t before = all.size();
    give(0, frame);
    return all.size() > before;
  }
  bool send(double capture_ms, double publish_ms) { return send(frame(++id_, capture_ms), publish_ms); }
  const SourceStats& stats() const { return pipeline->stats(0); }

 private:
  uint64_t id_ = 0;
};

TEST(Age, AFrameThatLagsItsStreamsBestIsStaleThoughJustPublished) {
  for (const double offset_ms : {0.0, -kHourMs, kHourMs}) {
    OneCamera camera;
    EXPECT_TRUE(camera.send(offset_ms + 1000, 1030));
    EXPECT_TRUE(camera.send(offset_ms + 1050, 1060));  // The best: 10 ms.
    EXPECT_TRUE(camera.send(offset_ms + 1100, 1309));
    EXPECT_FALSE(camera.send(offset_ms + 1150, 1362));
    EXPECT_NEAR(camera.stats().lag_ns, 202 * kNsPerMs, kNsPerMs);
    EXPECT_TRUE(camera.send(offset_ms + 1400, 1410));
    EXPECT_EQ(camera.dropped(0, Drop::kStale), 1U);
  }
}

TEST(Age, AClockThatDriftsIsFollowedAndOneThatCrawlsIsNot) {
  OneCamera drifting, crawling;
  for (int second = 1; second <= 1000; ++second) {
    drifting.send(999.0 * second, 1000.0 * second);
    crawling.send(950.0 * second, 1000.0 * second);
  }
  EXPECT_EQ(drifting.all.size(), 1000U);
  EXPECT_EQ(crawling.all.size(), 5U);  // It lags by 0, 48, 96, 144 and 192 ms.
}

TEST(Age, OnANamedClockCountsFromCaptureOutright) {
  for (const auto& [clock, offset_ms] : {std::pair{"boottime", 0}, {"monotonic", 5000}, {"realtime", -7000}}) {
    OneCamera camera(clock);
    camera.pipeline->set_clock_offsets({.monotonic_ns = 5000 * kNsPerMs, .realtime_ns = -7000 * kNsPerMs});
    EXPECT_FALSE(camera.send(10'000 - offset_ms, 10'201)) << clock;
    EXPECT_TRUE(camera.send(10'050 - offset_ms, 10'250)) << clock;
    EXPECT_EQ(camera.stats().lag_ns, 200 * kNsPerMs) << clock;
  }
}

TEST(Age, ReplaysAndSimulatorsMayCrawlAndStandStill) {
  OneCamera replay, simulator("simulated");
  for (int tick = 1; tick <= 50; ++tick) {
    Frame frame = replay.frame(7, 50 * tick);
    simulator.send(frame, 500 * tick);
    frame.info.replayed = true;
    replay.send(frame, 500 * tick);
  }
  for (const OneCamera* camera : {&replay, &simulator}) {
    ASSERT_EQ(camera->all.size(), 50U);
    EXPECT_FALSE(camera->all.back().info.frozen());
  }
}

TEST(Age, ACaptureTimeThatStandsStillIsRepeatedWhateverTheIdDoes) {
  OneCamera camera;
  for (const int id : {5, 6, 6, 2}) camera.send(camera.frame(id, 50), 60);
  EXPECT_EQ((Counts{camera.all.size(), camera.dropped(0, Drop::kRepeated), camera.stats().restarts}),
            (Counts{1, 3, 0}));
}

TEST(Pictures, OneThatStaysTheSameIsMarkedUntilOneBitChanges) {
  OneCamera camera;
  for (int tick = 1; tick <= 40; ++tick) camera.send(camera.frame(7, 50 * tick), 50 * tick);
  // A second look after 250 ms, and from then a second of whole comparisons.
  EXPECT_EQ(std::ranges::count_if(camera.all, [](const Made& made) { return made.info.frozen(); }), 15);

  // In a row that a glance passes over.
  for (int tick = 41; tick <= 120; ++tick) {
    std::vector<uint8_t> pixels(32 * 24, 7);
    pixels[2 * 32] ^= tick % 2;
    camera.send(Frame::owning(pixels, FrameLayout::packed(kTestFrame), camera.frame(tick, 50 * tick).info), 50 * tick);
    ASSERT_FALSE(camera.all.back().info.frozen()) << tick;
  }
}

TEST(FrameIds, ThatSkipStandStillOrWrapAreEachCountedAndAreNoRestart) {
  OneCamera camera;
  int tick = 0;
  const auto counts_after = [&](const Counts& ids) {
    for (const uint64_t id : ids) {
      ++tick;
      camera.send(camera.frame(id, 50 * tick), 50 * tick);
    }
    const SourceStats& stats = camera.stats();
    return Counts{stats.ids_skipped, stats.ids_repeated, stats.ids_wrapped, stats.restarts};
  };
  EXPECT_EQ(counts_after({65530, 65531, 65534}), (Counts{2, 0, 0, 0}));
  EXPECT_EQ(counts_after({65534, 65535}), (Counts{2, 1, 0, 0}));
  EXPECT_EQ(counts_after({1, 2}), (Counts{3, 1, 1, 0}));
  EXPECT_EQ(counts_after({0}), (Counts{3, 1, 1, 1}));
  EXPECT_EQ(id_step(UINT32_MAX, 0).kind, IdStep::Kind::kWrapped);
  EXPECT_EQ(id_step(UINT64_MAX, 1).frames, 2U);
  EXPECT_EQ(id_step(40'000, 0).kind, IdStep::Kind::kBack);
}

// nuScenes' cameras fire as its 20 Hz lidar sweeps past them, in 12 of the 20 sweeps.
TEST(Pairing, SixCamerasThatFireInTurnPairByRoundThroughLosses) {
  constexpr std::array<double, 6> kTurnsMs = {0, 7.6, 15.6, 23.3, 32.7, 42.6};
  constexpr int kRounds = 120, kBlack = 16;
  std::string cameras = "cameras:\n", outputs = "outputs:\n";
  for (const char name : std::string("abcdef")) {
    cameras += std::string("  ") + name + ": {size: [32, 16]}\n";
    outputs += std::string("  o") + name + ": {camera: " + name + ", size: [2, 2], view: {type: resize}, layout: y}\n";
  }
  for (const std::string on_missing : {"wait", "blank"}) {
    for (const auto kind : {PipelineBench::kOffline, PipelineBench::kLive, PipelineBench::kLossless}) {
      for (int first_camera = 0; first_camera < 6; ++first_camera) {
        SCOPED_TRACE(on_missing + " " + std::to_string(kind) + " " + std::to_string(first_camera));
        PipelineBench bench(parse_rig({"rig.yaml", cameras + outputs +
                                                       "sets: {six: {outputs: [oa, ob, oc, od, oe, of], stack: all, "
                                                       "tolerance_ms: 45, side: {present: mask}, on_missing: " +
                                                       on_missing + "}}"}),
                            kind);
        std::mt19937 random(first_camera);
        // From round 10 on, every fifth round lacks one camera. The rig starts in the middle of round 1.
        const auto is_lost = [](int round, int camera) {
          return round >= 10 && round % 5 == 0 && round / 5 % 6 == camera;
        };
        for (int round = 1; round <= kRounds; ++round) {
          const int sweep = round * 5 / 3;
          for (int camera = round == 1 ? first_camera : 0; camera < 6; ++camera) {
            const double capture_ms = 50 * sweep + kTurnsMs[camera] + static_cast<double>(random() % 100) / 100;
            if (!is_lost(round, camera)) bench.give(camera, round, capture_ms);
          }
        }
        bench.pipeline->flush(bench.now_ns);

        const std::vector<Made> stacks = bench.made("all"), masks = bench.made("mask");
        int whole = 0, partial = 0;
        for (size_t index = 0; index < stacks.size(); ++index) {
          const int round = static_cast<int>(stacks[index].ids().front());
          if (round == 1) continue;
          const auto* present = reinterpret_cast<const float*>(masks[index].bytes.data());
          for (int camera = 0; camera < 6; ++camera) {
            ASSERT_EQ(stacks[index].bytes[4 * camera], is_lost(round, camera) ? kBlack : round) << camera;
            ASSERT_EQ(present[camera], is_lost(round, camera) ? 0 : 1);
          }
          ++(stacks[index].info.missing_cameras.empty() ? whole : partial);
        }
        EXPECT_EQ(whole, 96);
        if (on_missing == "wait") {
          EXPECT_EQ(partial, 0);
        } else {
          // Live, a round that lacks the last camera is still waiting for it when the next is whole, and is passed
          // over.
          EXPECT_EQ(partial, kind == PipelineBench::kLive ? 19 : 23);
        }
      }
    }
  }
}

// Holds up each warp that is not on the test's thread.
class SlowElsewhere : public HookedBackend {
 public:
  void finish() override {
    if (std::this_thread::get_id() != own_thread_) is_slow.wait(true);
  }

  std::atomic<bool> is_slow = true;

 private:
  std::thread::id own_thread_ = std::this_thread::get_id();
};

TEST(SpareCores, ASmallOutputDoesNotWaitForALargeOne) {
  auto* backend = new SlowElsewhere;
  PipelineBench bench(parse_rig({"rig.yaml", R"(
cameras: {a: {size: [32, 16]}, big: {size: [1024, 1024]}}
outputs:
  large: {camera: big, size: [8, 8], view: {type: resize}, layout: y}
  small: {camera: a, size: [8, 8], view: {type: resize}, layout: y}
)"}),
                      PipelineBench::kLive, std::unique_ptr<Backend>(backend), /*spare_cores=*/1);
  const FrameLayout layout = FrameLayout::packed({1024, 1024});
  for (int tick = 1; tick <= 9; ++tick) {
    if (tick % 3 == 1) {
      bench.give(1, Frame::owning(std::vector<uint8_t>(layout.end(), tick), layout, bench.frame(tick, 10 * tick).info));
    }
    bench.give(0, tick, 10 * tick);
  }
  EXPECT_EQ((Counts{bench.made("small").size(), bench.made("large").size()}), (Counts{9, 0}));

  backend->is_slow = false;
  backend->is_slow.notify_all();
  bench.process_until([&] { return bench.made("large").size() == 2; });
  const std::vector<Made> large = bench.made("large");
  EXPECT_EQ((Counts{large[0].bytes[0], large[1].bytes[0], bench.dropped(1, Drop::kSuperseded)}), (Counts{1, 7, 1}));
}

}  // namespace
}  // namespace camwarp
