#include "selfdrive/recordings/video/live_clock.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include "common/clock.h"

namespace camwarp {
namespace {

constexpr int64_t kDriftShare = 2000;  // Two clocks may run apart by one part in this many.
constexpr int64_t kSettlingNs = 3 * kNsPerSecond;

class HostClockVideo final : public VideoReader {
 public:
  HostClockVideo(std::unique_ptr<VideoReader> video, std::string name, int64_t opened_ns, int64_t max_age_ns,
                 const VideoOptions& options, Problems& problems)
      : video_(std::move(video)),
        name_(std::move(name)),
        stopped_(options.stopped),
        problems_(problems),
        has_times_(video_->span().has_value()),
        // Servers begin with their last key frame or segments; a pipe holds next to nothing.
        stream_(opened_ns, name_.find("://") == std::string::npos ? kNsPerSecond / 2 : 10 * kNsPerSecond, max_age_ns),
        arrival_(opened_ns, video_->period_ns(), max_age_ns) {}

  std::optional<Frame> next() override {
    for (int64_t skipped = 0;; ++skipped) {
      const int64_t asked_ns = boottime_ns();
      std::optional<Frame> frame = video_->next();
      const std::optional<int64_t> capture_ns = frame ? place(*frame, asked_ns) : std::nullopt;
      if (frame && !capture_ns) {
        if (skipped == kMostSkippedQuietly) {
          problems_.report("the frames of {} keep coming later than `max_age_ms` allows, and are skipped", name_);
        }
        continue;
      }
      if (!frame) {
        if (skipped > 0 && last_ns_ == 0 && !stopped_()) {
          problems_.report("all of {} came at once, and was skipped as a backlog. --lossless plays every frame.",
                           name_);
        }
        return std::nullopt;
      }
      frame->info.capture_ns = last_ns_ = std::max(*capture_ns, last_ns_ + 1);
      for (int64_t left_ns = 0; !stopped_() && (left_ns = last_ns_ - boottime_ns()) > 0;) {
        std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(left_ns, 100 * kNsPerMs)));
      }
      return frame;
    }
  }

  std::optional<int64_t> frame_count() const override { return std::nullopt; }
  int64_t period_ns() const override { return video_->period_ns(); }
  bool is_live() const override { return true; }

 private:
  static constexpr int64_t kMostSkippedQuietly = 500;

  std::optional<int64_t> place(const Frame& frame, int64_t asked_ns) {
    if (!has_times_) return arrival_.place(asked_ns, boottime_ns());
    const auto before = std::pair(stream_.pauses(), stream_.is_recording());
    const std::optional<int64_t> capture_ns = stream_.place(frame.info.capture_ns, boottime_ns());
    if (stream_.pauses() != before.first) {
      problems_.report("{} has been late by the same time for seconds, which is taken for a pause in its times", name_);
    }
    if (stream_.is_recording() != before.second) {
      problems_.report("{} comes faster than it was filmed, so it is played at its own pace, without its start", name_);
    }
    return capture_ns;
  }

  std::unique_ptr<VideoReader> video_;
  std::string name_;
  std::function<bool()> stopped_;
  Problems& problems_;
  bool has_times_;
  StreamClock stream_;
  ArrivalClock arrival_;
  int64_t last_ns_ = 0;
};

}  // namespace

std::optional<int64_t> StreamClock::place(int64_t stream_ns, int64_t now_ns) {
  const Sample sample = {stream_ns, now_ns};
  const std::optional<Sample> last = std::exchange(last_, sample);
  if (!last) {
    first_ = sample;
    least_delay_ns_ = sample.delay_ns();
    return std::nullopt;  // Nothing tells yet how long it has waited.
  }
  const int64_t step_ns = stream_ns - last->stream_ns;
  least_delay_ns_ += step_ns / kDriftShare;
  const int64_t age_ns = sample.delay_ns() - least_delay_ns_;
  if (state_ != State::kRecording) least_delay_ns_ = std::min(least_delay_ns_, sample.delay_ns());

  // A frame that beats all before it by much is on the heels of the last: the queue is still draining.
  if (state_ != State::kRecording && age_ns < -step_ns / 8) {
    const bool is_too_much = stream_ns - first_->stream_ns > now_ns - opened_ns_ + most_lead_ns_;
    if (state_ == State::kLive || !is_too_much) return std::nullopt;
    state_ = State::kRecording;
  }
  if (state_ == State::kFirstBacklog) {
    // A reader that was held up in the midst of the first backlog has not seen its end.
    if (age_ns > step_ns) return std::nullopt;
    state_ = State::kLive;
  }
  if (age_ns <= max_age_ns_) {
    late_since_.reset();
  } else if (has_settled_late(sample)) {
    least_delay_ns_ = sample.delay_ns();
    ++pauses_;
  } else {
    return std::nullopt;
  }
  return stream_ns + least_delay_ns_;
}

// A backlog shrinks, and one behind a slow link or reader grows. A delay that stays the same is in the times
// themselves.
bool StreamClock::has_settled_late(const Sample& sample) {
  constexpr int64_t kSameDelayNs = 40 * kNsPerMs;
  if (!late_since_) late_since_ = sample;
  if (sample.now_ns - late_since_->now_ns < kSettlingNs) return false;
  return std::abs(sample.delay_ns() - std::exchange(late_since_, sample)->delay_ns()) < kSameDelayNs;
}

std::optional<int64_t> ArrivalClock::place(int64_t asked_ns, int64_t now_ns) {
  constexpr int64_t kFramesToLearn = 4;
  const int64_t gap_ns = now_ns - std::exchange(last_ns_, now_ns);
  const bool had_to_wait = now_ns - asked_ns > period_ns_ / 2;
  if (frames_++ == 0) {
    // What was sent while nobody read it. A wait for the first frame shows that there is none.
    if (gap_ns > std::max(max_age_ns_, kNsPerSecond) && !had_to_wait) backlog_ns_ = gap_ns;
  } else if (frames_ > kFramesToLearn && gap_ns > 2 * period_ns_ + max_age_ns_) {
    // The stall may have been ours, in the midst of the wait, so this frame is in doubt too.
    if (had_to_wait && backlog_ns_ > 0) period_ns_ += period_ns_ / 8;  // Two in a row: the sender has slowed down.
    backlog_ns_ = std::max<int64_t>(backlog_ns_, 0) + gap_ns;
  } else if (backlog_ns_ > 0 && !had_to_wait) {
    backlog_ns_ -= period_ns_ - gap_ns;
  } else {
    backlog_ns_ = 0;
    period_ns_ += (gap_ns - period_ns_) / std::min<int64_t>(frames_ - 1, 8);
  }
  return backlog_ns_ > 0 ? std::nullopt : std::optional(now_ns);
}

std::unique_ptr<VideoReader> on_host_clock(std::unique_ptr<VideoReader> video, std::string name, int64_t opened_ns,
                                           int64_t max_age_ns, const VideoOptions& options, Problems& problems) {
  return std::make_unique<HostClockVideo>(std::move(video), std::move(name), opened_ns, max_age_ns, options, problems);
}

}  // namespace camwarp
