#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "selfdrive/daemon/surroundings.h"
#include "selfdrive/daemon/wait_set.h"
#include "selfdrive/pipeline/pipeline.h"
#include "selfdrive/pipeline/rhythm.h"

namespace camwarp {

class CalibrationInputs;

// Carries frames from their feeds into the pipeline.
class Inputs {
 public:
  struct Input {
    RigSource source;
    std::shared_ptr<FrameFeed> feed;
    FrameInfo last;      // Of the latest frame; sequence 0 before the first.
    FrameLayout layout;  // Likewise; of size 0 before the first.
    Rhythm arrivals;
    uint64_t acknowledged = 0;
    bool is_absent = false;  // Nobody publishes it.
    bool has_ended = false;  // Its publisher has marked the end, and has no successor.
  };

  // Takes over the feeds of `before` that are still needed, so that no publisher notices a reload.
  Inputs(Surroundings& surroundings, const Rig& rig, const Inputs* before);

  void add_to(WaitSet& waits, const Pipeline& pipeline) const;
  // `calibrations` gets the poses that came attached to a frame, before that frame is pushed.
  void pull(const WaitSet& waits, Pipeline& pipeline, CalibrationInputs& calibrations);
  // After Pipeline::process(): lets lossless publishers go on.
  void acknowledge(const Pipeline& pipeline);
  // Tells the pipeline which sources are worth waiting for, and ends the poses of replays that have gone.
  void look_for_publishers(Pipeline& pipeline, CalibrationInputs& calibrations);

  // Whether one of these sources has come to its end, and none has more to give.
  bool have_ended(std::span<const int> sources, const Pipeline& pipeline) const;
  std::map<std::string, FrameLayout> layouts() const;
  const Input& operator[](int source) const { return inputs_[source]; }

 private:
  bool may_pull(int source, const Pipeline& pipeline) const;
  void take(int source, const Frame& frame, Pipeline& pipeline, CalibrationInputs& calibrations);
  void follow_end(int source, Pipeline& pipeline);

  const Surroundings& surroundings_;
  std::vector<Input> inputs_;
};

}  // namespace camwarp
