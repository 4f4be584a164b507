#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "selfdrive/daemon/daemon_loop.h"
#include "tests/msgs/bus_fixture.h"
#include "tests/selfdrive/pipeline/pipeline_bench.h"

namespace camwarp {

// A camera that the test plays. It makes a frame for each tick, unless told otherwise.
struct SimulatedCamera {
  bool is_present = true;
  bool is_sending = true;
  bool has_ended = false;
  bool is_still = false;
  int64_t capture_step_ns = 50 * kNsPerMs;
  uint64_t id_step = 1;
  FrameInfo info{.capture_ns = kNsPerSecond, .stream_id = 1};
  FrameLayout layout = FrameLayout::packed(kTestFrame);
  std::vector<Calibration> attached;  // To the next frame.
  std::optional<int64_t> promise_ns;
  StreamCounts counts;
  std::deque<Frame> waiting;
  uint64_t acknowledged = 0;

  void capture(int64_t now_ns) {
    info.frame_id += id_step;
    info.capture_ns += capture_step_ns;
    info.publish_ns = now_ns;
    ++info.sequence;
    waiting.push_back(Frame::owning(std::vector<uint8_t>(layout.end(), is_still ? 0 : info.sequence), layout, info));
  }
};

class SimulatedFeed : public FrameFeed {
 public:
  explicit SimulatedFeed(SimulatedCamera& camera) : camera_(camera) {}

  int64_t due_ns() const override { return camera_.waiting.empty() && !camera_.promise_ns ? kNever : 0; }
  std::optional<Frame> next(int64_t /*now_ns*/) override {
    attached_.clear();
    if (camera_.waiting.empty()) return std::nullopt;
    attached_.swap(camera_.attached);
    Frame frame = std::move(camera_.waiting.front());
    camera_.waiting.pop_front();
    return frame;
  }
  std::span<const Calibration> new_calibrations() const override { return attached_; }
  std::optional<FramePromise> take_promise() override {
    const std::optional<int64_t> promise_ns = std::exchange(camera_.promise_ns, std::nullopt);
    return promise_ns ? std::optional(FramePromise{*promise_ns}) : std::nullopt;
  }
  void acknowledge(const FrameInfo& frame) override { camera_.acknowledged = frame.sequence; }
  bool ended() const override { return camera_.has_ended; }
  bool has_publisher() const override { return camera_.is_present; }
  const StreamCounts& counts() const override { return camera_.counts; }

 private:
  SimulatedCamera& camera_;
  std::vector<Calibration> attached_;
};

// The whole daemon on a real bus, with cameras, a rig file and a clock that the test sets.
class SimulatedDaemon : public OnABus, public Surroundings {
 public:
  int64_t now_ns() const override { return time_ns; }
  ClockOffsets clock_offsets() const override { return {}; }
  int cpu_count() const override { return 1; }
  std::unique_ptr<FrameFeed> open_feed(const RigSource& source) override {
    ++feeds_opened;
    return std::make_unique<SimulatedFeed>(cameras[source.name]);
  }
  Rig read_rig() override {
    ++rigs_read;
    is_reading_held.wait(true);
    return parse_rig({"rig.yaml", rig_file});
  }
  std::unique_ptr<Backend> open_backend(const Rig& /*rig*/, const std::string& /*name*/) override {
    return make_backend("cpu");
  }

 protected:
  static constexpr int kTicksPerSecond = 20;

  void start(const std::string& rig, std::unique_ptr<Backend> backend = make_backend("cpu")) {
    daemon.reset();
    rig_file = rig;
    daemon.emplace(*this, bus, parent / "state", parse_rig({"rig.yaml", rig}), OpenedBackend{std::move(backend)},
                   time_ns);
    turn();
  }

  void turn() {
    WaitSet waits;
    daemon->add_to(waits);
    waits.wait(kNever);  // Every deadline has passed by then, so this only looks.
    daemon->take_turn(waits);
  }

  // For other threads and sockets. The simulated clock stands still.
  template <typename Condition>
  void turn_until(Condition condition) {
    ASSERT_TRUE(eventually([&] { return turn(), condition(); }));
  }

  void tick() {
    time_ns += kNsPerSecond / kTicksPerSecond;
    for (auto& [name, camera] : cameras) {
      if (camera.is_present && camera.is_sending) camera.capture(time_ns);
    }
    turn();
  }

  const Status& run_s(int seconds) {
    for (int count = 0; count < seconds * kTicksPerSecond; ++count) tick();
    return daemon->status();
  }

  void reload(const std::string& rig) {
    rig_file = rig;
    daemon->request_reload();
    turn_until([&] { return daemon->reload_state() == Reloader::State::kIdle; });
  }

  // The tensor of one more tick. The first call takes some ticks to connect.
  Tensor next_tensor() {
    Tensor tensor;
    if (!consumer) {
      consumer.emplace(bus, "img", TensorSubscriberOptions{.max_age = {}});
      EXPECT_TRUE(eventually([&] { return tick(), consumer->receive(tensor, Timeout(20)); }));
    }
    tick();
    while (consumer->receive(tensor, kPatience)) {
      if (tensor.info.sources.back().publish_ns == time_ns) return tensor;
    }
    throw std::runtime_error("no tensor came");
  }

  int64_t time_ns = 100 * kNsPerSecond;
  std::map<std::string, SimulatedCamera> cameras;
  std::string rig_file;
  std::atomic<int> rigs_read = 0;
  std::atomic<bool> is_reading_held = false;
  int feeds_opened = 0;
  std::optional<TensorSubscriber> consumer;
  std::optional<DaemonLoop> daemon;
};

}  // namespace camwarp
