#include "selfdrive/daemon/outputs.h"

#include <algorithm>

#include "selfdrive/pipeline/group_shape.h"
#include "selfdrive/pipeline/time_math.h"

namespace camwarp {

Outputs::Outputs(const Rig& rig, uint64_t run_id, const Surroundings& surroundings,
                 std::function<void(const Calibration&)> on_calibration)
    : surroundings_(surroundings),
      slots_(rig.settings.ring_slots),
      run_id_(run_id),
      on_calibration_(std::move(on_calibration)) {
  for (const TensorInfo& tensor : describe_tensors(rig)) outputs_.push_back({tensor.output, tensor.byte_count()});
  for (size_t index = 0; index < rig.outputs.size(); ++index) {
    if (const std::vector<int>& history = rig.outputs[index].history; !history.empty()) {
      outputs_[index].oldest_entry = std::ranges::min(history);
    }
  }
  for (const GroupShape& group : group_shapes(rig)) {
    for (const int tensor : group.tensors) outputs_[tensor].sources = group.sources;
  }
}

void Outputs::open(const Bus& bus, Outputs* before) {
  const std::span<Output> old_outputs = before ? std::span(before->outputs_) : std::span<Output>();
  const auto make_ring = [&](Output& output) {
    output.publisher = std::make_shared<TensorPublisher>(bus, output.name, output.bytes, slots_);
  };
  // New names first: only they can be refused.
  for (Output& output : outputs_) {
    if (std::ranges::count(old_outputs, output.name, &Output::name) > 0) continue;
    try {
      make_ring(output);
    } catch (const std::runtime_error& error) {
      refuse("output \"{}\": {}", output.name, error.what());
    }
  }
  for (Output& old : old_outputs) {
    const auto output = std::ranges::find(outputs_, old.name, &Output::name);
    if (output == outputs_.end()) continue;
    output->record = old.record;
    if (old.bytes == output->bytes && before->slots_ == slots_) {
      output->publisher = old.publisher;
      output->is_finished = old.is_finished;
      continue;
    }
    old.publisher.reset();
    try {
      make_ring(*output);
    } catch (const InputError& error) {
      throw std::runtime_error(error.what());
    }
  }
}

void Outputs::add_to(WaitSet& waits) {
  for (Output& output : outputs_) {
    if (std::exchange(output.is_waiting, false)) waits.add_fd(output.publisher->fd());
  }
}

void Outputs::finish_ended(const Inputs& inputs, const Pipeline& pipeline, Timeout timeout) {
  for (Output& output : outputs_) {
    if (output.is_finished || !inputs.have_ended(output.sources, pipeline)) continue;
    output.is_finished = output.publisher->finish(timeout);
    output.is_waiting |= !output.is_finished;
  }
}

bool Outputs::has_room(int tensor) {
  Output& output = outputs_[tensor];
  output.is_waiting = !output.publisher->wait_for_room();
  return !output.is_waiting;
}

void Outputs::publish(int tensor, TensorInfo& info) {
  Output& output = outputs_[tensor];
  info.run_id = run_id_;
  output.publisher->publish(info);
  count(output, info, surroundings_.now_ns());
}

void Outputs::pass_over(int tensor, const TensorInfo& info) { count(outputs_[tensor], info, surroundings_.now_ns()); }

std::span<const uint8_t> Outputs::earlier(int tensor, int age) const {
  const std::shared_ptr<TensorPublisher>& publisher = outputs_[tensor].publisher;
  return publisher ? publisher->earlier(age) : std::span<const uint8_t>();
}

void Outputs::count(Output& output, const TensorInfo& info, int64_t publish_ns) {
  int64_t frame_publish_ns = 0;
  Record& record = output.record;
  record.oldest_entry = 0;
  for (const TensorSource& source : info.sources) {
    frame_publish_ns = std::max(frame_publish_ns, source.publish_ns);
    record.oldest_entry = std::min<int>(record.oldest_entry, source.history);
  }
  record.latencies_ns[record.tensors++ % kLatencyWindow] =
      info.sources.empty() ? 0 : distance_ns(publish_ns, frame_publish_ns);
  record.publish_ns = publish_ns;
  record.missing_cameras = info.missing_cameras;
  output.is_finished = false;
}

}  // namespace camwarp
