#include "selfdrive/daemon/inputs.h"

#include <algorithm>

#include "selfdrive/daemon/calibration_inputs.h"

namespace camwarp {

Inputs::Inputs(Surroundings& surroundings, const Rig& rig, const Inputs* before) : surroundings_(surroundings) {
  for (const RigSource& source : rig.sources) {
    Input input;
    for (const Input& old : before ? std::span(before->inputs_) : std::span<const Input>()) {
      if (old.source.has_same_feed(source)) input = old;
    }
    input.source = source;
    if (!input.feed) input.feed = surroundings.open_feed(source);
    inputs_.push_back(std::move(input));
  }
}

bool Inputs::may_pull(int source, const Pipeline& pipeline) const {
  return !inputs_[source].last.lossless || pipeline.has_room(source);
}

void Inputs::add_to(WaitSet& waits, const Pipeline& pipeline) const {
  for (int source = 0; source < std::ssize(inputs_); ++source) {
    if (!may_pull(source, pipeline)) continue;
    waits.add_fd(inputs_[source].feed->fd());
    waits.add_deadline(inputs_[source].feed->due_ns());
  }
}

void Inputs::pull(const WaitSet& waits, Pipeline& pipeline, CalibrationInputs& calibrations) {
  for (int source = 0; source < std::ssize(inputs_); ++source) {
    FrameFeed& feed = *inputs_[source].feed;
    const int64_t now_ns = surroundings_.now_ns();
    if (!may_pull(source, pipeline) || (!waits.is_ready(feed.fd()) && now_ns < feed.due_ns())) continue;
    // One frame a turn: a live feed gives its newest, and one with more to give stays readable.
    if (const std::optional<Frame> frame = feed.next(now_ns)) take(source, *frame, pipeline, calibrations);
    if (const std::optional<FramePromise> promise = feed.take_promise()) pipeline.promise(source, *promise);
    if (feed.ended() != inputs_[source].has_ended) follow_end(source, pipeline);
  }
}

void Inputs::take(int source, const Frame& frame, Pipeline& pipeline, CalibrationInputs& calibrations) {
  Input& input = inputs_[source];
  const int64_t arrival_ns = surroundings_.now_ns();
  const bool is_new_stream = input.last.sequence == 0 || frame.info.stream_id != input.last.stream_id;
  if (is_new_stream) {
    input.acknowledged = 0;
    input.arrivals = {};
  }
  input.arrivals.beat(arrival_ns);
  input.last = frame.info;
  input.layout = frame.layout;
  input.is_absent = false;

  calibrations.take_attached(pipeline, input.source.name, input.feed->new_calibrations(), is_new_stream);
  pipeline.push(source, frame, arrival_ns);
  if (is_new_stream) look_for_publishers(pipeline, calibrations);
}

void Inputs::follow_end(int source, Pipeline& pipeline) {
  Input& input = inputs_[source];
  input.has_ended = input.feed->ended() && !input.feed->has_new_publisher();
  if (input.has_ended || input.is_absent) return pipeline.end_source(source);
  pipeline.expect_source(source);
}

void Inputs::acknowledge(const Pipeline& pipeline) {
  for (int source = 0; source < std::ssize(inputs_); ++source) {
    Input& input = inputs_[source];
    if (!input.last.lossless) continue;
    FrameInfo done = input.last;
    if (const FrameInfo* waiting = pipeline.oldest_waiting(source)) done.sequence = waiting->sequence - 1;
    if (done.sequence <= input.acknowledged) continue;
    input.feed->acknowledge(done);
    input.acknowledged = done.sequence;
  }
}

void Inputs::look_for_publishers(Pipeline& pipeline, CalibrationInputs& calibrations) {
  for (int source = 0; source < std::ssize(inputs_); ++source) {
    Input& input = inputs_[source];
    input.is_absent = !input.feed->has_publisher();
    follow_end(source, pipeline);
    if (input.is_absent && pipeline.oldest_waiting(source) == nullptr)
      calibrations.end_attached(pipeline, input.source.name);
  }
}

std::map<std::string, FrameLayout> Inputs::layouts() const {
  std::map<std::string, FrameLayout> layouts;
  for (const Input& input : inputs_) layouts[input.source.name] = input.layout;
  return layouts;
}

bool Inputs::have_ended(std::span<const int> sources, const Pipeline& pipeline) const {
  const auto has_ended = [&](int source) { return inputs_[source].has_ended; };
  return std::ranges::any_of(sources, has_ended) && std::ranges::all_of(sources, [&](int source) {
           return (has_ended(source) || inputs_[source].is_absent) && pipeline.oldest_waiting(source) == nullptr;
         });
}

}  // namespace camwarp
