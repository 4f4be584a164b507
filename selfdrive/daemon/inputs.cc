#include "selfdrive/daemon/inputs.h"

#include <algorithm>

namespace camwarp {

Inputs::Inputs(const Bus& bus, const Rig& rig, const Inputs* before) {
  for (const RigSource& source : rig.sources) {
    Input input;
    for (const Input& old : before ? std::span(before->inputs_) : std::span<const Input>()) {
      if (old.source.name == source.name && old.source.visionipc == source.visionipc) input = old;
    }
    input.source = source;
    if (!input.feed) input.feed = make_feed(bus, source);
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

void Inputs::pull(const WaitSet& waits, Pipeline& pipeline,
                  const std::function<void(const Calibration&)>& on_calibration) {
  bool has_new_stream = false;
  for (int source = 0; source < std::ssize(inputs_); ++source) {
    Input& input = inputs_[source];
    FrameFeed& feed = *input.feed;
    const int64_t now_ns = boottime_ns();
    if (!waits.is_ready(feed.fd()) && now_ns < feed.due_ns()) continue;
    // One frame a turn: a live feed gives its newest, and one with more to give stays readable.
    if (const std::optional<Frame> frame = feed.next(now_ns)) {
      const int64_t arrival_ns = boottime_ns();
      for (const Calibration& calibration : feed.new_calibrations()) on_calibration(calibration);
      pipeline.push(source, *frame, arrival_ns);

      const bool is_new_stream = frame->info.stream_id != input.last.stream_id;
      has_new_stream |= is_new_stream;
      if (is_new_stream) input.acknowledged = 0;
      const int64_t interval_ns = is_new_stream ? 0 : arrival_ns - input.arrival_ns;
      input.period_ns = input.interval_ns == 0 ? interval_ns : std::min(interval_ns, input.interval_ns);
      input.interval_ns = interval_ns;
      input.arrival_ns = arrival_ns;
      input.last = frame->info;
      input.layout = frame->layout;
      input.is_absent = false;
    }
    if (feed.ended()) pipeline.end_source(source);
  }
  if (has_new_stream) look_for_publishers(pipeline);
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

void Inputs::look_for_publishers(Pipeline& pipeline) {
  for (int source = 0; source < std::ssize(inputs_); ++source) {
    Input& input = inputs_[source];
    // A lossless replay reopens its publisher where the camera restarted, and its partners must wait that moment.
    if (input.last.lossless && !input.feed->ended() && boottime_ns() - input.arrival_ns < kNsPerSecond) continue;
    input.is_absent = !input.feed->has_publisher();
    if (input.is_absent) pipeline.end_source(source);
  }
}

std::map<std::string, FrameLayout> Inputs::layouts() const {
  std::map<std::string, FrameLayout> layouts;
  for (const Input& input : inputs_) layouts[input.source.name] = input.layout;
  return layouts;
}

bool Inputs::have_ended(std::span<const int> sources, const Pipeline& pipeline) const {
  const auto has_ended = [&](int source) { return inputs_[source].feed->ended(); };
  return std::ranges::any_of(sources, has_ended) && std::ranges::all_of(sources, [&](int source) {
           return (has_ended(source) || inputs_[source].is_absent) && pipeline.oldest_waiting(source) == nullptr;
         });
}

}  // namespace camwarp
