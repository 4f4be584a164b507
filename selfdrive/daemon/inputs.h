#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "selfdrive/daemon/wait_set.h"
#include "selfdrive/pipeline/pipeline.h"
#include "selfdrive/sources/frame_feed.h"

namespace camwarp {

// Carries frames from their feeds into the pipeline.
class Inputs {
 public:
  struct Input {
    RigSource source;
    std::shared_ptr<FrameFeed> feed;
    FrameInfo last;      // Of the latest frame; sequence 0 before the first.
    FrameLayout layout;  // Likewise; of size 0 before the first.
    int64_t arrival_ns = 0;
    int64_t interval_ns = 0;  // Between the last two arrivals.
    int64_t period_ns = 0;    // The shorter of the last two intervals, so that one long hang does not count.
    uint64_t acknowledged = 0;
    bool is_absent = false;  // Nobody publishes it.
  };

  // Takes over the feeds of `before` that are still needed, so that no publisher notices a reload.
  Inputs(const Bus& bus, const Rig& rig, const Inputs* before);

  void add_to(WaitSet& waits, const Pipeline& pipeline) const;
  // `on_calibration` gets those that came attached to a frame, before that frame is pushed.
  void pull(const WaitSet& waits, Pipeline& pipeline, const std::function<void(const Calibration&)>& on_calibration);
  // After Pipeline::process(): lets lossless publishers go on.
  void acknowledge(const Pipeline& pipeline);
  // Stops the pipeline from waiting for sources that have no publisher.
  void look_for_publishers(Pipeline& pipeline);

  // Whether one of these sources has come to its end, and none has more to give.
  bool have_ended(std::span<const int> sources, const Pipeline& pipeline) const;
  std::map<std::string, FrameLayout> layouts() const;
  const Input& operator[](int source) const { return inputs_[source]; }

 private:
  bool may_pull(int source, const Pipeline& pipeline) const;

  std::vector<Input> inputs_;
};

}  // namespace camwarp
