#include "selfdrive/recordings/video/live_clock.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>

#include "common/clock.h"

namespace camwarp {
namespace {

constexpr int64_t kPeriodMs = 50, kMaxAgeNs = 200 * kNsPerMs;

// When frame i, which was captured at i periods, comes. Returns the capture times that are claimed, by frame.
using ArrivalMs = std::function<int64_t(int64_t frame)>;

std::map<int64_t, int64_t> stream_times_ms(int64_t frames, const ArrivalMs& arrival_ms, int64_t opened_ms = 0) {
  StreamClock clock(opened_ms * kNsPerMs, 10 * kNsPerSecond, kMaxAgeNs);
  std::map<int64_t, int64_t> times_ms;
  for (int64_t i = 0; i < frames; ++i) {
    if (const auto ns = clock.place(i * kPeriodMs * kNsPerMs, arrival_ms(i) * kNsPerMs)) times_ms[i] = *ns / kNsPerMs;
  }
  return times_ms;
}

std::map<int64_t, int64_t> arrival_times_ms(int64_t frames, const ArrivalMs& arrival_ms, const ArrivalMs& asked_ms) {
  ArrivalClock clock(0, kPeriodMs * kNsPerMs, kMaxAgeNs);
  std::map<int64_t, int64_t> times_ms;
  for (int64_t i = 0; i < frames; ++i) {
    if (const auto ns = clock.place(asked_ms(i) * kNsPerMs, arrival_ms(i) * kNsPerMs)) times_ms[i] = *ns / kNsPerMs;
  }
  return times_ms;
}

// Nothing comes from 2 s to 5 s, and then what has queued up, a frame each millisecond.
int64_t with_a_stall(int64_t frame) { return std::max(frame * kPeriodMs, frame < 40 ? 0 : 5000 + frame - 40); }

TEST(StreamClock, KeepsTheStreamsOwnSpacingUnderJitter) {
  const auto times_ms = stream_times_ms(100, [](int64_t i) { return i * kPeriodMs + i % 3 * 15; });
  EXPECT_GE(times_ms.size(), 98);
  for (const auto& [frame, time_ms] : times_ms) EXPECT_NEAR(time_ms, frame * kPeriodMs, 1);
}

TEST(StreamClock, SkipsWhatQueuedUpInAStall) {
  const auto times_ms = stream_times_ms(140, with_a_stall);
  for (const auto& [frame, time_ms] : times_ms) {
    EXPECT_NEAR(time_ms, frame * kPeriodMs, 2);
    EXPECT_LE(with_a_stall(frame) - frame * kPeriodMs, 202);
  }
  EXPECT_EQ(times_ms.lower_bound(40)->first, 98);
  EXPECT_EQ(times_ms.size(), 39 + 42);
}

TEST(StreamClock, SkipsWhatTheServerHadInStore) {
  const auto times_ms = stream_times_ms(100, [](int64_t i) { return std::max(i * kPeriodMs, 3000 + i); }, 3000);
  EXPECT_EQ(times_ms.begin()->first, 63);
  for (const auto& [frame, time_ms] : times_ms) EXPECT_NEAR(time_ms, frame * kPeriodMs, 1);
}

TEST(StreamClock, NeverCallsFramesFreshThatFallEverFurtherBehind) {
  EXPECT_LE(stream_times_ms(2000, [](int64_t i) { return i * (kPeriodMs + 5); }).rbegin()->first, 41);
}

TEST(StreamClock, FollowsAClockThatDriftsForAnHour) {
  constexpr int64_t kFrames = 72'000;
  for (const int64_t sign : {-1, 1}) {
    EXPECT_EQ(stream_times_ms(kFrames, [&](int64_t i) { return i * kPeriodMs + sign * i / 100; }).size(), kFrames - 1);
  }
}

TEST(StreamClock, TakesALastingDelayForAPauseInTheStamps) {
  const auto times_ms = stream_times_ms(200, [](int64_t i) { return i * kPeriodMs + (i < 20 ? 0 : 4000); });
  EXPECT_EQ(times_ms.lower_bound(20)->first, 80);
  EXPECT_NEAR(times_ms.at(199), 199 * kPeriodMs + 4000, 1);
}

TEST(ArrivalClock, SkipsTheRushAfterAStall) {
  const auto times_ms = arrival_times_ms(140, with_a_stall, [](int64_t i) { return i == 0 ? 0 : with_a_stall(i - 1); });
  for (const auto& [frame, time_ms] : times_ms) EXPECT_LE(time_ms - frame * kPeriodMs, 200) << frame;
  EXPECT_GE(times_ms.size(), 40 + 37);
}

TEST(ArrivalClock, GoesOnAtOnceAfterTheSendersOwnPause) {
  const auto arrival_ms = [](int64_t i) { return i * kPeriodMs + (i < 40 ? 0 : 3000); };
  EXPECT_EQ(arrival_times_ms(80, arrival_ms, [&](int64_t i) { return arrival_ms(i - 1); }).size(), 79);
}

}  // namespace
}  // namespace camwarp
