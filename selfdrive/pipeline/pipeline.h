#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "selfdrive/pipeline/types.h"
#include "transforms/backend.h"

namespace [[gnu::visibility("default")]] camwarp {

struct PipelineOptions {
  // Set for a live pipeline, which works on the newest frames, drops them by age, and builds plans on a thread of its
  // own. That thread calls this when process() has work to do. Frames marked lossless are still taken as offline.
  //
  // Unset, the pipeline is offline: it takes every frame, builds each plan at the frame that needs it, and starts no
  // thread. Push frames in the order of their capture times, across sources too, and call process() after each.
  std::function<void()> wake;
  // In use from the first frame on.
  std::vector<Calibration> calibrations;
  // By source: the layout that its first frame will probably have, which then need not wait for a plan.
  std::map<std::string, FrameLayout> layouts;
  // Gives the backend to go on with after a BackendError; no frame is lost. Unset, the error is thrown.
  std::function<std::unique_ptr<Backend>(const BackendError&)> fall_back;
  // Live: this many of the largest groups of outputs are warped on threads of their own, so that no other waits for
  // them. Those threads call the sink's begin(), is_wanted() and earlier(). Only for a `cpu` backend of one thread.
  int spare_cores = 0;
};

// Turns frames into tensors: pairing, history and plan swaps. It is handed frames and times and reads no clock or
// socket. One thread at a time may use it. Once running, push() and process() allocate only for a new plan.
//
//   Pipeline pipeline(rig, open_backend(rig, "auto").backend, sink);
//   for (...) {
//     pipeline.push(source, Frame::of(bytes, layout, index, capture_ns, owner));
//     pipeline.process();
//   }
//   pipeline.flush();
class Pipeline {
 public:
  // Builds every plan, by default for packed frames. `sink` must outlive the pipeline.
  Pipeline(Rig rig, std::unique_ptr<Backend> backend, TensorSink& sink, PipelineOptions options = {});
  ~Pipeline();

  // Holds for frames pushed from now on and captured at or after its from_capture_ns: offline from the first such
  // frame, live as soon as the plan is ready. Id 0 goes back to the rig's pose. Calibrations given between two calls
  // of process() take over together. Throws InputError for an unknown camera or a pose that is not finite.
  void calibrate(const Calibration& calibration);

  // Live: builds at once the plans for the calibrations that are due, holding up every frame meanwhile.
  void settle();

  // Queues a frame of Rig::sources[source]; its layout may differ from the last one's. A new stream_id, or a step
  // back in capture_ns or in a frame_id that has not merely wrapped, is a restart. Throws InputError if the layout
  // does not fit the buffer, and offline also for a size that is not the rig's. `now_ns` is on the clock of
  // the publish times, and matters live only.
  void push(int source, const Frame& frame, int64_t now_ns = 0);
  // For the age of live frames whose camera names one of this host's clocks. The offsets change, so keep them up.
  void set_clock_offsets(const ClockOffsets& offsets);
  // Nothing waits for this source any more, until it pushes again or is expected.
  void end_source(int source);
  void expect_source(int source);
  void promise(int source, FramePromise promise);
  // Makes every tensor that can be made. Returns when to call it again if nothing else happens, or kNever.
  int64_t process(int64_t now_ns = 0);
  // The same, but no frame goes on waiting for a partner.
  void flush(int64_t now_ns = 0);
  // Waits for the warps on spare cores, and publishes them.
  void finish_warps();

  // For lossless frames: whether push() has a place for one more.
  bool has_room(int source) const;
  // The oldest frame of the source that is still waiting or being warped, or null.
  const FrameInfo* oldest_waiting(int source) const;

  // Plans every output again, at once. History and calibrations stay.
  void set_backend(std::unique_ptr<Backend> backend);
  Backend& backend() const;

  const Rig& rig() const;
  const SourceStats& stats(int source) const;
  // Before the first frame: takes over from the pipeline that this one replaces what it knows of each source, and the
  // history of each output that is unchanged.
  void continue_from(Pipeline& before);
  // The latest that has taken over for Rig::cameras[camera]; its id is 0 before the first.
  const Calibration& calibration(int camera) const;
  const std::vector<Calibration>& calibrations() const;
  // Live: how often a plan could not be built, so that the old one stayed, and why.
  uint64_t plan_failures() const;
  const std::string& last_plan_error() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace camwarp
