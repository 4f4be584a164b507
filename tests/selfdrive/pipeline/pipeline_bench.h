#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "selfdrive/pipeline/pipeline.h"

namespace camwarp {

inline constexpr Size kTestFrame = {32, 16};

// Cameras a, b and c of kTestFrame, looking left, ahead and right; then `rest`.
Rig test_rig(const std::string& rest);
inline constexpr int kA = 0, kB = 1, kC = 2;

struct Made {
  TensorInfo info;
  std::vector<uint8_t> bytes;

  // The frame ids of one history entry, by camera.
  std::vector<uint64_t> ids(int history = 0) const;
};

// A pipeline, a clock in milliseconds that the test sets, and all the tensors that came out.
class PipelineBench : public TensorSink {
 public:
  enum Kind { kOffline, kLive, kLossless };

  PipelineBench(Rig rig, Kind kind, std::unique_ptr<Backend> backend = make_backend("cpu"), int spare_cores = 0);

  // Every byte is `id`, or with `noisy` a function of id and place. Captured and published at `capture_ms`.
  Frame frame(uint64_t id, double capture_ms, size_t stride = kTestFrame.width);
  // Pushes, moves the clock on to the capture time, and processes.
  void give(int source, uint64_t id, double capture_ms);
  void give(int source, const Frame& frame);
  void push(int source, const Frame& frame) { pipeline->push(source, frame, now_ns); }
  void process() { retry_ns = pipeline->process(now_ns); }
  void process_at(double ms);
  // Processes each time that the builder rings, until `done`.
  void process_until(const std::function<bool()>& done);

  std::vector<Made> made(std::string_view output) const;
  uint64_t dropped(int source, Drop reason) const { return pipeline->stats(source).dropped(reason); }

  std::span<uint8_t> begin(int tensor) override;
  void publish(int tensor, TensorInfo& info) override { all.push_back({info, slots_[tensor]}); }
  bool has_room(int /*tensor*/) override { return !is_full; }
  bool is_past(int64_t deadline_ns) override { return now_ns > deadline_ns; }

  bool noisy = false;
  bool is_full = false;
  int64_t now_ns = 0;
  int64_t retry_ns = kNever;
  std::vector<Made> all;

 private:
  Kind kind_;
  std::vector<std::vector<uint8_t>> slots_;
  std::atomic<bool> has_rung_ = false;
  uint64_t sequence_ = 0;

 public:
  std::optional<Pipeline> pipeline;  // Last, since its thread rings.
};

// The CPU backend, with hooks.
class HookedBackend : public Backend {
 public:
  std::string name() const override { return "hooked"; }
  std::string description() const override { return ""; }
  std::unique_ptr<Plan> make_plan(const Reads& reads, std::span<const FrameLayout> layouts,
                                  const TensorFormat& format) override {
    ++plans;
    is_held.wait(true);
    if (refuses_plans) throw std::runtime_error("no memory for a plan");
    return inner_->make_plan(reads, layouts, format);
  }
  void finish() override {
    ++finishes;
    inner_->finish();
    if (on_finish) on_finish();
  }
  void release() {
    is_held = false;
    is_held.notify_all();
  }

  std::function<void()> on_finish;
  std::atomic<bool> is_held = false;
  std::atomic<bool> refuses_plans = false;
  std::atomic<int> plans = 0;
  int finishes = 0;

 private:
  std::unique_ptr<Backend> inner_ = make_backend("cpu");
};

}  // namespace camwarp
