#pragma once

// Puts a live input's frames on this host's clock, and tells those that have queued up on the way.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// For a stream with times of its own. They are tied to the host's by the frame that took the least time to come.
class StreamClock {
 public:
  // `most_lead_ns` is how much the sender may have had in store when it was opened.
  StreamClock(int64_t opened_ns, int64_t most_lead_ns, int64_t max_age_ns)
      : opened_ns_(opened_ns), most_lead_ns_(most_lead_ns), max_age_ns_(max_age_ns) {}

  // The capture time of a frame that has just come, or nothing if it is part of a backlog. It lies after `now_ns` only
  // where the stream is no live one after all, but a recording that is sent as fast as it is read.
  std::optional<int64_t> place(int64_t stream_ns, int64_t now_ns);

  bool is_recording() const { return state_ == State::kRecording; }
  // How often the stream's times stood still for a while, and were tied anew.
  int pauses() const { return pauses_; }

 private:
  enum class State : uint8_t { kFirstBacklog, kLive, kRecording };
  struct Sample {
    int64_t stream_ns, now_ns;
    int64_t delay_ns() const { return now_ns - stream_ns; }
  };

  bool has_settled_late(const Sample& sample);

  int64_t opened_ns_, most_lead_ns_, max_age_ns_;
  State state_ = State::kFirstBacklog;
  std::optional<Sample> first_, last_, late_since_;
  int64_t least_delay_ns_ = 0;
  int pauses_ = 0;
};

// For frames with no times, whose arrival is all that is known of them.
class ArrivalClock {
 public:
  ArrivalClock(int64_t opened_ns, int64_t period_ns, int64_t max_age_ns)
      : last_ns_(opened_ns), period_ns_(period_ns), max_age_ns_(max_age_ns) {}

  // `now_ns`, or nothing for those that come in a rush after a stall. `asked_ns` is when the wait for the frame began.
  std::optional<int64_t> place(int64_t asked_ns, int64_t now_ns);

 private:
  int64_t last_ns_, period_ns_, max_age_ns_;
  int64_t frames_ = 0;
  int64_t backlog_ns_ = 0;
};

// The frames of a live `video`, with boottime_ns() as their clock, and without any backlog. `opened_ns` is from before
// it was opened. `problems` must outlive the result.
std::unique_ptr<VideoReader> on_host_clock(std::unique_ptr<VideoReader> video, std::string name, int64_t opened_ns,
                                           int64_t max_age_ns, const VideoOptions& options, Problems& problems);

}  // namespace camwarp
