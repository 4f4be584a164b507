// History, stacks and side tensors, as TensorMaker makes them and TensorRenderer makes them again.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <deque>
#include <map>
#include <set>

#include "selfdrive/pipeline/renderer.h"
#include "selfdrive/pipeline/tensor_maker.h"

namespace camwarp {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

constexpr int64_t kPeriodMs = 50;
constexpr size_t kPictureBytes = size_t{8} * 4;

Rig rig_with(const std::string& rest) {
  return parse_rig({"rig", R"(
cameras:
  a: {size: [8, 4], lens: {model: pinhole, focal: 10}, pose: {position_m: [2, 0, 1.5]}}
  b: {size: [8, 4], lens: {model: pinhole, focal: 10}, pose: {rpy_deg: [0, 0, 90]}}
outputs:
)" + rest});
}

std::string copy_of(std::string_view name, std::string_view camera, std::string_view keys = "") {
  return fmt::format("  {}: {{camera: {}, size: [8, 4], view: {{type: resize}}, layout: y, {}}}\n", name, camera, keys);
}

// Rings of `slots` tensors, which may outlive a rig as the daemon's do.
class Rings : public TensorSink {
 public:
  explicit Rings(int slots = 1) : slots_(slots) {}

  std::span<uint8_t> begin(int tensor) override {
    Ring& ring = rings_[names.at(tensor)];
    ring.slots.resize(slots_);
    std::vector<uint8_t>& slot = ring.slots[ring.count % slots_];
    slot.assign(bytes.at(tensor), 0xee);
    return slot;
  }
  void publish(int tensor, TensorInfo& info) override {
    Ring& ring = rings_[names.at(tensor)];
    latest[info.output] = all.emplace_back(Made{info, ring.slots[ring.count++ % slots_]});
  }
  bool is_wanted(int tensor) override { return !unwanted.contains(names.at(tensor)); }
  void pass_over(int /*tensor*/, const TensorInfo& info) override { passed_over.push_back(info.output); }
  int kept_count() const override { return slots_ - 1; }
  std::span<const uint8_t> earlier(int tensor, int age) const override {
    const auto ring = rings_.find(names.at(tensor));
    if (ring == rings_.end() || age > ring->second.count || age > slots_) return {};
    return ring->second.slots[(ring->second.count - age) % slots_];
  }

  struct Made {
    TensorInfo info;
    std::vector<uint8_t> bytes;

    // The frame that each picture in it shows; 0 for an absent entry, and 16 for a blank one.
    std::vector<int> frames() const {
      std::vector<int> values;
      for (size_t at = 0; at < bytes.size(); at += kPictureBytes) values.push_back(bytes[at]);
      return values;
    }
    std::vector<float> floats() const {
      std::vector<float> values(bytes.size() / sizeof(float));
      std::memcpy(values.data(), bytes.data(), bytes.size());
      return values;
    }
  };

  std::vector<std::string> names;
  std::vector<size_t> bytes;
  std::set<std::string> unwanted;
  std::vector<std::string> passed_over;
  std::vector<Made> all;
  std::map<std::string, Made> latest;

 private:
  struct Ring {
    std::vector<std::vector<uint8_t>> slots;
    int count = 0;
  };

  int slots_;
  std::map<std::string, Ring> rings_;
};

// A rig's first group. Every byte of frame n is 100 + n for the camera a, and 200 + n for b.
class Maker {
 public:
  Maker(const std::string& outputs, Rings& sink)
      : rig_(rig_with(outputs)),
        shape_(group_shapes(rig_).front()),
        sink_(sink),
        plans_(rig_, shape_, {{.camera = "a"}, {.camera = "b"}}),
        maker(rig_, shape_, sink) {
    sink.names.clear();
    sink.bytes.clear();
    for (const TensorInfo& info : describe_tensors(rig_)) {
      sink.names.push_back(info.output);
      sink.bytes.push_back(info.byte_count());
    }
    plan();
  }

  void calibrate(const Calibration& calibration) {
    plans_.wanted.calibrations[rig_.camera_index(calibration.camera)] = calibration;
    plan();
  }

  // Frame n is captured n periods in, and `later_ms` more.
  void give(std::initializer_list<int> numbers, int64_t later_ms = 0, LaneMask missing = 0) {
    for (const int number : numbers) {
      FrameSet set{.frames = std::vector<QueuedFrame>(shape_.sources.size())};
      for (int lane = 0; lane < std::ssize(set.frames); ++lane) {
        if ((missing & lane_bit(lane)) != 0) continue;
        set.lanes |= lane_bit(lane);
        set.frames[lane].frame = frame(shape_.sources[lane], number);
        set.frames[lane].frame.info.capture_ns = (number * kPeriodMs + later_ms) * kNsPerMs;
        set.frames[lane].period_ns = kPeriodMs * kNsPerMs;
      }
      maker.warp(set, plans_, *backend_);
      maker.publish(set, plans_);
    }
  }

  void expect_all_render_again() const {
    TensorRenderer renderer(rig_, *backend_);
    std::deque<Frame> lent;
    ASSERT_FALSE(sink_.all.empty());
    for (const Rings::Made& tensor : sink_.all) {
      std::vector<uint8_t> again(tensor.bytes.size());
      const auto find_frame = [&](int source, const TensorSource& named) {
        return &lent.emplace_back(frame(source, static_cast<int>(named.frame_id)));
      };
      ASSERT_TRUE(renderer.render(tensor.info, find_frame, [](const TensorSource&) { return nullptr; }, again));
      EXPECT_EQ(again, tensor.bytes) << tensor.info.output << " " << tensor.info.set_number;
    }
  }

 private:
  static Frame frame(int source, int number) {
    const FrameLayout layout = FrameLayout::packed({8, 4});
    return Frame::owning(std::vector<uint8_t>(layout.end(), 100 * (source + 1) + number), layout,
                         {.frame_id = static_cast<uint64_t>(number), .end_ns = 1000 + number});
  }

  void plan() {
    plans_.prepare(plans_.wanted);
    plans_.build(*backend_);
    plans_.install();
  }

  Rig rig_;
  GroupShape shape_;
  Rings& sink_;
  std::unique_ptr<Backend> backend_ = make_backend("cpu");
  GroupPlans plans_;

 public:
  TensorMaker maker;
};

// With 8 slots the older entries are read from the ring; with 4 they cannot be.
class AnyRing : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(History, AnyRing, testing::Values(1, 4, 5, 8));

TEST_P(AnyRing, CountsFramesUntilAnEntryIsTooOld) {
  Rings sink(GetParam());
  Maker run(copy_of("img", "a", "history: [-4, -1, 0]"), sink);
  const auto shown = [&] { return sink.latest["img"].frames(); };
  run.give({1, 2, 3, 4});
  EXPECT_THAT(shown(), ElementsAre(0, 103, 104));
  run.give({6});
  EXPECT_THAT(shown(), ElementsAre(101, 104, 106));
  run.give({9});  // 350 ms is the most that [-4] may span, and 125 ms the most for [-1].
  EXPECT_THAT(shown(), ElementsAre(102, 0, 109));
  run.give({10}, 1);
  EXPECT_THAT(shown(), ElementsAre(0, 109, 110));
  EXPECT_EQ(sink.latest["img"].info.sources.size(), 2U);
  EXPECT_EQ(sink.latest["img"].info.sources.back().end_ns, 1010);
  run.give({11, 12, 13});
  EXPECT_THAT(shown(), ElementsAre(109, 112, 113));
  run.expect_all_render_again();
}

TEST_P(AnyRing, EachOutputHasItsOwnGapAlsoInAStackOfOneCamera) {
  Rings sink(GetParam());
  Maker run(copy_of("strict", "a", "history: [-2, 0], history_gap_ms: 60") + copy_of("easy", "a", "history: [-2, 0]") +
                "sets: {both: {outputs: [strict, easy], stack: all}}",
            sink);
  run.give({1, 2, 3, 5});
  EXPECT_THAT(sink.latest["strict"].frames(), ElementsAre(0, 105));
  EXPECT_THAT(sink.latest["easy"].frames(), ElementsAre(102, 105));
  EXPECT_THAT(sink.latest["all"].frames(), ElementsAre(0, 105, 102, 105));
  run.expect_all_render_again();
}

TEST_P(AnyRing, AReloadKeepsTheHistoryOfUnchangedOutputsAlone) {
  const std::string kept = copy_of("kept", "a", "history: [-2, 0]");
  for (const std::string stack : {"", ", stack: all"}) {
    Rings sink(GetParam());
    Maker before(kept + copy_of("changed", "b", "history: [-2, 0]") + "sets: {both: {outputs: [kept, changed]}}", sink);
    before.give({1, 2, 3});
    Maker after(copy_of("changed", "b", "history: [-2, 0], interpolation: nearest") + kept +
                    "sets: {both: {outputs: [changed, kept]" + stack + "}}",
                sink);
    after.maker.continue_history(before.maker);
    after.give({4});
    EXPECT_THAT(sink.latest["kept"].frames(), ElementsAre(102, 104));
    EXPECT_THAT(sink.latest["changed"].frames(), ElementsAre(0, 204));
    after.give({5});
    EXPECT_THAT(sink.latest["kept"].frames(), ElementsAre(103, 105));
  }
}

TEST(History, WhatANewRingLacksIsAbsentAndNotNamed) {
  const std::string outputs = copy_of("img", "a", "history: [-2, 0]");
  Rings old_sink(8), sink(6);
  Maker before(outputs, old_sink), after(outputs, sink);
  before.give({1, 2, 3});
  after.maker.continue_history(before.maker);
  after.give({4, 5});
  EXPECT_THAT(sink.latest["img"].frames(), ElementsAre(0, 105));
  after.give({6});
  EXPECT_THAT(sink.latest["img"].frames(), ElementsAre(104, 106));
  after.expect_all_render_again();
}

TEST(Stack, OnlyWhatIsWantedIsMade) {
  Rings sink;
  Maker run(copy_of("left", "a") + copy_of("right", "b") + "sets: {both: {outputs: [left, right], stack: all}}", sink);
  sink.unwanted = {"left"};
  run.give({1});
  EXPECT_THAT(sink.latest["all"].frames(), ElementsAre(101, 201));
  EXPECT_THAT(sink.latest["right"].frames(), ElementsAre(201));
  sink.unwanted = {"all"};
  run.give({2});
  EXPECT_THAT(sink.latest["left"].frames(), ElementsAre(102));
  EXPECT_THAT(sink.passed_over, ElementsAre("left", "all"));
  EXPECT_EQ(sink.all.size(), 4U);
}

TEST(SideTensors, FollowCalibrationAndMarkABlankSlot) {
  Rings sink;
  Maker run(copy_of("left", "a", "side: {intrinsics: k, vehicle_from_camera: where}") + copy_of("right", "b") +
                "sets: {both: {outputs: [left, right], stack: all, on_missing: blank, side: {present: mask}}}",
            sink);
  const auto expect_floats = [&](const std::string& name, const std::vector<float>& values) {
    EXPECT_THAT(sink.latest[name].floats(), Pointwise(FloatNear(1e-6), values)) << name;
    EXPECT_EQ(sink.latest[name].info.set, "both");
    EXPECT_EQ(sink.latest[name].info.set_number, sink.latest["all"].info.set_number);
  };
  run.give({1});
  expect_floats("k", {10, 0, 3.5, 0, 10, 1.5, 0, 0, 1});
  expect_floats("where", {0, 0, 1, 2, -1, 0, 0, 0, 0, -1, 0, 1.5, 0, 0, 0, 1});
  expect_floats("mask", {1, 1});

  run.calibrate({.camera = "a", .id = 7, .rpy_rad = {0, 0, rad_from_deg(90)}});
  run.give({2}, 0, lane_bit(0));
  expect_floats("where", {1, 0, 0, 2, 0, 0, 1, 0, 0, -1, 0, 1.5, 0, 0, 0, 1});
  expect_floats("mask", {0, 1});
  EXPECT_THAT(sink.latest["all"].frames(), ElementsAre(16, 202));
  EXPECT_THAT(sink.latest["all"].info.missing_cameras, ElementsAre("a"));
  run.expect_all_render_again();
}

}  // namespace
}  // namespace camwarp
