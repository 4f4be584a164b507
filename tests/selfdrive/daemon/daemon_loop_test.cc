// Health, reloads, the fallback and poses, in simulated time.

#include <gtest/gtest.h>

#include <algorithm>

#include "msgs/calibrations.h"
#include "tests/selfdrive/daemon/simulated_daemon.h"

namespace camwarp {
namespace {

using Counts = std::vector<uint64_t>;
using Cameras = SimulatedDaemon;
using Reload = SimulatedDaemon;
using Fallback = SimulatedDaemon;
using Lossless = SimulatedDaemon;

std::string rig_with(int focal = 16, const std::string& rest = "") {
  return fmt::format(R"(
cameras:
  a: {{size: [32, 16], lens: {{model: pinhole, focal: {}}}, pose: {{position_m: [0, 0, 1]}}}}
outputs:
  img: {{camera: a, size: [16, 8], view: {{type: pinhole, focal: 20}}, layout: y, history: [-2, 0]}}
{})",
                     focal, rest);
}

uint64_t count_of(const std::vector<Count>& counts, std::string_view reason) {
  const auto found = std::ranges::find(counts, reason, &Count::reason);
  if (found == counts.end()) throw std::out_of_range(std::string(reason));
  return found->count;
}

std::string warnings_of(const Status& status) {
  std::string text;
  for (const std::string& warning : status.warnings) text += warning + '\n';
  return text;
}

Counts frames_in(const Tensor& tensor) { return {tensor.bytes.front(), tensor.bytes.back()}; }

TEST_F(Cameras, FollowsACameraThroughItsLife) {
  SimulatedCamera& camera = cameras["a"];
  camera.is_present = false;
  start(rig_with());
  const auto state_after_s = [&](int seconds) {
    const Status& status = run_s(seconds);
    return fmt::format("{} {} {} {}", status.cameras[0].state, status.cameras[0].frames, status.outputs[0].tensors,
                       status.healthy());
  };
  EXPECT_EQ(state_after_s(1), "waiting 0 0 false");
  camera.is_present = true;
  EXPECT_EQ(state_after_s(2), "running 40 40 true");
  EXPECT_EQ(daemon->status().cameras[0].rate_hz, 20);
  camera.is_sending = false;
  EXPECT_EQ(state_after_s(1), "running 40 40 true");
  EXPECT_EQ(state_after_s(1), "stalled 40 40 false");
  camera.is_present = false;
  EXPECT_EQ(state_after_s(1), "gone 40 40 false");
  camera = {.info = {.stream_id = 2}};
  EXPECT_EQ(state_after_s(1), "running 60 60 true");
  EXPECT_EQ(daemon->status().cameras[0].restarts, 1U);
  camera.is_sending = false;
  camera.has_ended = true;
  EXPECT_EQ(state_after_s(1), "ended 60 60 false");
}

TEST_F(Cameras, NamesTheClockKeyWhenACameraLagsSteadily) {
  start(rig_with());
  run_s(1);
  cameras["a"].capture_step_ns /= 2;
  const Status& status = run_s(2);
  // Each frame lags 25 ms more, so eight are within the 200 ms.
  EXPECT_EQ((Counts{status.outputs[0].tensors, count_of(status.cameras[0].drops, "stale")}), (Counts{28, 32}));
  EXPECT_EQ(status.cameras[0].state, "dropping");
  EXPECT_TRUE(mentions(status.cameras[0].problem, "clock: simulated"));
}

TEST_F(Cameras, CaptureTimesFromTheFutureAreNotOnTheNamedClock) {
  cameras["a"].info.capture_ns = 2 * time_ns;
  start(
      "cameras: {a: {size: [32, 16], clock: boottime}}\noutputs: {img: {camera: a, size: [8, 8], view: {type: "
      "resize}}}");
  EXPECT_EQ(run_s(1).cameras[0].state, "misdated");
}

TEST_F(Cameras, ATimeOrAPictureThatStandsStillIsAProblem) {
  start(rig_with());
  run_s(1);
  cameras["a"].capture_step_ns = 0;
  EXPECT_EQ(run_s(1).cameras[0].problem, "its capture time stands still");
  EXPECT_EQ(count_of(daemon->status().cameras[0].drops, "repeated"), 20U);

  cameras["a"] = {.is_still = true, .info = {.stream_id = 2}};
  EXPECT_EQ(run_s(1).cameras[0].state, "running");
  EXPECT_EQ(run_s(1).cameras[0].state, "frozen");
  EXPECT_TRUE(next_tensor().info.frozen());
  cameras["a"].is_still = false;
  EXPECT_FALSE(next_tensor().info.sources.back().frozen);
  EXPECT_TRUE(next_tensor().info.frozen());  // Its history still shows that picture.
  EXPECT_FALSE(next_tensor().info.frozen());
  EXPECT_TRUE(run_s(1).healthy());
}

TEST_F(Cameras, HeavyLossIsAProblemAndSkippedIdsAWarningForAWhile) {
  start(rig_with());
  cameras["a"].counts.lost += 6;
  EXPECT_TRUE(run_s(1).healthy());
  cameras["a"].counts.lost += 7;
  EXPECT_TRUE(mentions(run_s(1).cameras[0].problem, "are lost"));

  cameras["a"].id_step = 3;
  EXPECT_EQ(count_of(run_s(1).cameras[0].frame_ids, "skipped"), 40U);
  cameras["a"].id_step = 1;
  EXPECT_TRUE(mentions(warnings_of(run_s(9)), "ids skip"));
  EXPECT_TRUE(daemon->status().healthy());
  EXPECT_EQ(warnings_of(run_s(1)), "");
}

TEST_F(Cameras, LastingLossLeavesHistoryAbsentAndSaysSo) {
  start(rig_with());
  run_s(1);
  cameras["a"].id_step = 3;
  cameras["a"].capture_step_ns *= 3;
  EXPECT_TRUE(mentions(run_s(5).outputs[0].problem, "history is absent"));
  EXPECT_EQ(next_tensor().info.sources.size(), 1U);
  cameras["a"].id_step = 1;
  cameras["a"].capture_step_ns /= 3;
  EXPECT_TRUE(run_s(2).healthy());
  EXPECT_EQ(next_tensor().info.sources.size(), 2U);
}

TEST_F(Reload, LosesNoFrameWhileItIsSlowAndManyRequestsMakeOneMore) {
  start(rig_with());
  const uint64_t first_run = run_s(1).run_id;
  is_reading_held = true;
  for (int request = 0; request < 3; ++request) {
    daemon->request_reload();
    EXPECT_EQ(run_s(1).run_id, first_run);
    EXPECT_EQ(daemon->reload_state(), Reloader::State::kReading);
  }
  is_reading_held = false;
  is_reading_held.notify_all();
  std::vector<Reloader::State> states = {daemon->reload_state()};
  turn_until([&] {
    if (daemon->reload_state() != states.back()) states.push_back(daemon->reload_state());
    return states.back() == Reloader::State::kIdle;
  });
  using enum Reloader::State;
  EXPECT_EQ(states, (std::vector{kReading, kPlanning, kRetiring, kReading, kPlanning, kRetiring, kIdle}));
  for (int count = 0; count < kTicksPerSecond / 2; ++count) tick();
  const Status& status = daemon->status();
  EXPECT_NE(status.run_id, first_run);
  EXPECT_EQ((Counts{status.cameras[0].frames, status.outputs[0].tensors}), (Counts{90, 90}));
  EXPECT_EQ((std::pair{rigs_read.load(), feeds_opened}), (std::pair{2, 1}));
}

TEST_F(Reload, OfABadRigChangesNothingAndWarnsUntilAGoodOne) {
  start(rig_with());
  const uint64_t first_run = run_s(1).run_id;
  reload("cameras: 3");
  EXPECT_TRUE(mentions(warnings_of(run_s(20)), "the old one runs on"));
  EXPECT_EQ((Counts{daemon->status().run_id, daemon->status().outputs[0].tensors}), (Counts{first_run, 420}));
  reload(rig_with());
  EXPECT_EQ(warnings_of(run_s(1)), "");
}

TEST_F(Reload, KeepsTheHistoryOfAnUnchangedOutputOnly) {
  start(rig_with());
  run_s(1);
  const uint64_t last = frames_in(next_tensor()).back();
  reload(rig_with(16, "  other: {camera: a, size: [8, 8], view: {type: resize}}"));
  EXPECT_EQ(frames_in(next_tensor()), (Counts{last - 1, last + 1}));
  reload(rig_with(17));
  EXPECT_EQ(frames_in(next_tensor()), (Counts{0, last + 2}));
}

TEST_F(Fallback, LosesNoFrameAndNoHistoryAndOutlastsAReload) {
  auto* backend = new HookedBackend;
  start(rig_with(), std::unique_ptr<Backend>(backend));
  run_s(1);
  const uint64_t last = frames_in(next_tensor()).back();
  EXPECT_EQ(daemon->backend_state(), DaemonLoop::BackendState::kAsChosen);
  backend->on_finish = [] { throw BackendError("it hangs"); };
  EXPECT_EQ(frames_in(next_tensor()), (Counts{last - 1, last + 1}));
  EXPECT_EQ(daemon->backend_state(), DaemonLoop::BackendState::kFallenBack);
  reload(rig_with());
  const Status& status = run_s(1);
  EXPECT_TRUE(status.healthy() && status.backend.starts_with("cpu"));
  EXPECT_EQ(status.outputs[0].tensors, status.cameras[0].frames);
  EXPECT_TRUE(mentions(warnings_of(status), "hooked failed: it hangs"));
}

TEST_F(Lossless, WaitsForAPartnersPromiseAndForNoClock) {
  for (const char* name : {"a", "b"}) cameras[name] = {.is_sending = false, .info = {.stream_id = 1, .lossless = true}};
  start(R"(
cameras: {a: {size: [32, 16]}, b: {size: [32, 16]}}
outputs:
  img: {camera: a, size: [8, 8], view: {type: resize}}
  other: {camera: b, size: [8, 8], view: {type: resize}}
sets: {both: {outputs: [img, other], tolerance_ms: 10, on_missing: blank}})");
  const auto done = [&] { return Counts{run_s(30).outputs[0].tensors, cameras["a"].acknowledged}; };
  cameras["a"].capture(time_ns);  // At 50 ms.
  EXPECT_EQ(done(), (Counts{0, 0}));
  cameras["b"].promise_ns = 60 * kNsPerMs;
  EXPECT_EQ(done(), (Counts{0, 0}));
  cameras["b"].promise_ns = 60 * kNsPerMs + 1;
  EXPECT_EQ(done(), (Counts{1, 1}));
}

class Poses : public SimulatedDaemon {
 protected:
  Calibration in_use() { return next_tensor().info.calibrations.at(0); }

  void send(const Calibration& calibration) {
    CalibrationPublisher(bus).publish(calibration);
    ASSERT_TRUE(eventually([&] { return in_use().id == calibration.id; }));
  }

  void send_blind() {
    CalibrationPublisher(bus).publish({.camera = "a", .id = 66, .rpy_rad = {0, 3, 0}});
    ASSERT_TRUE(eventually([&] { return count_of(run_s(1).rejected, "calibrations") == 1; }));
  }

  void restart(const std::string& rig) {
    consumer.reset();
    start(rig);
  }

  // What a power cut takes.
  void clear_bus() {
    daemon.reset();
    for (const char* name : {"calibration.a.state", "calibration.a.kept"})
      std::filesystem::remove(bus.directory() / name);
  }

  const Calibration own{.camera = "a", .id = 5, .rpy_rad = {0, 0.02, 0}, .position_m = {{1, 0, 2}}};
};

TEST_F(Poses, OfAReplayEndWithItFromTheFirstLiveFrameAndAreNeverSaved) {
  start(rig_with());
  send(own);
  cameras["a"] = {.info = {.stream_id = 2, .replayed = true}, .attached = {{"a", 9, {0, -0.1, 0.1}}}};
  EXPECT_EQ(in_use().id, 9U);
  EXPECT_EQ(run_s(11).cameras[0].calibration_state, "replay");
  cameras["a"] = {.info = {.stream_id = 3}};
  EXPECT_EQ(in_use().id, 5U);

  cameras["a"] = {.info = {.stream_id = 4, .replayed = true}, .attached = {{"a", 9, {0, -0.1, 0.1}}}};
  EXPECT_EQ(in_use().id, 9U);
  clear_bus();
  restart(rig_with());
  EXPECT_EQ(in_use().id, 5U);
}

TEST_F(Poses, ThatLeaveAnOutputBlindAreRejectedAlsoAfterARestartAndAReboot) {
  start(rig_with());
  send(own);
  send_blind();
  EXPECT_TRUE(mentions(warnings_of(daemon->status()), "no picture"));
  EXPECT_EQ(in_use().id, 5U);
  daemon.reset();
  std::filesystem::rename(parent / "state", parent / "aside");
  restart(rig_with());
  EXPECT_EQ(in_use().id, 5U);
  clear_bus();
  std::filesystem::remove_all(parent / "state");
  std::filesystem::rename(parent / "aside", parent / "state");
  restart(rig_with());
  EXPECT_EQ(in_use().id, 5U);
}

TEST_F(Poses, WithoutAPositionKeepTheLastOneUntilAReset) {
  start(rig_with());
  send(own);
  send({.camera = "a", .id = 6, .rpy_rad = {0, 0.03, 0}});
  EXPECT_EQ(in_use().position_m, own.position_m);
  restart(rig_with());
  EXPECT_EQ(in_use().position_m, own.position_m);

  CalibrationPublisher(bus).reset("a");
  ASSERT_TRUE(eventually([&] { return in_use().id == 0; }));
  restart(rig_with());
  EXPECT_EQ(in_use().id, 0U);
  EXPECT_FALSE(std::filesystem::exists(parent / "state/a.calibration"));
  send({.camera = "a", .id = 7});
  EXPECT_EQ(in_use().position_m, std::nullopt);
}

TEST_F(Poses, BelongToTheirCamerasEntryInTheRig) {
  start(rig_with());
  send(own);
  restart(rig_with(17));
  EXPECT_EQ(in_use().id, 0U);
  EXPECT_TRUE(mentions(warnings_of(run_s(1)), "set aside"));
  restart(rig_with());
  EXPECT_EQ(in_use().id, 5U);
}

}  // namespace
}  // namespace camwarp
