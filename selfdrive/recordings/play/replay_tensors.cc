#include <algorithm>
#include <map>
#include <set>

#include "common/clock.h"
#include "common/error.h"
#include "msgs/status.h"
#include "selfdrive/pipeline/types.h"
#include "selfdrive/recordings/cwlog/recorded_tensors.h"
#include "selfdrive/recordings/play/replay_waits.h"

namespace camwarp {
namespace {

// Stands in for the daemon.
class TensorPlayer {
 public:
  TensorPlayer(const Bus& bus, const ReplayOptions& options)
      : bus_(bus),
        options_(options),
        status_(bus),
        pacer_(options.lossless ? options.speed : options.speed.value_or(1), 0, options.input.stop) {}

  int64_t count() const { return count_; }

  void play(RecordedTensors& tensors) {
    // Around a reload the two rigs' tensors are a little mixed, and each rig is announced only once.
    std::set<uint64_t> announced;
    for (Tensor tensor; tensors.next(tensor);) {
      if (announced.insert(tensors.running_rig().run_id).second) announce(tensors);
      publish(tensor);
    }
  }

  // The last tensor's ring must outlive its reading.
  void finish() {
    for (auto& [name, output] : outputs_) output.publisher.finish();
    wait_for_consumers("consumers to finish",
                       [](TensorPublisher& publisher, Timeout wait) { return publisher.finish(wait); });
  }

 private:
  struct Output {
    size_t bytes;
    TensorPublisher publisher;
  };

  Output& output_for(const TensorInfo& info) {
    if (const auto found = outputs_.find(info.output); found != outputs_.end()) return found->second;
    return outputs_.emplace(info.output, Output{info.byte_count(), {bus_, info.output, info.byte_count()}})
        .first->second;
  }

  void announce(const RecordedTensors& tensors) {
    for (const TensorInfo& info : describe_tensors(tensors.rig())) output_for(info);
    RunningRig rig = tensors.running_rig();
    rig.frame_streams.clear();
    status_.publish(rig);
    wait_for_consumers("consumers to subscribe", has_room);
  }

  void publish(Tensor& tensor) {
    auto& [bytes, publisher] = output_for(tensor.info);
    if (bytes != tensor.bytes.size()) {
      if (options_.lossless && !wait("a consumer to take a tensor", publisher, is_read)) return;
      publisher.restart(bytes = tensor.bytes.size());
    }
    if (options_.lossless && !wait("a consumer to take a tensor", publisher, has_room)) return;
    std::ranges::copy(tensor.bytes, publisher.begin().begin());
    pacer_.wait_until(tensor.info.publish_ns);
    // Publish times are moved to the present, so that consumers see the latency of the recorded run.
    for (TensorSource& source : tensor.info.sources) source.publish_ns += boottime_ns() - tensor.info.publish_ns;
    tensor.info.lossless = options_.lossless;
    publisher.publish(tensor.info);
    status_.serve();
    ++count_;
    if (options_.on_headway) options_.on_headway({"tensor", count_});
  }

  using Ready = bool (*)(TensorPublisher&, Timeout);
  static bool has_room(TensorPublisher& publisher, Timeout wait) { return publisher.wait_for_room(wait); }
  static bool is_read(TensorPublisher& publisher, Timeout wait) { return publisher.wait_until_read(wait); }

  bool wait(std::string_view what, TensorPublisher& publisher, Ready ready) {
    return wait_for(what, options_, [&](Timeout timeout) {
      status_.serve();
      return ready(publisher, timeout);
    });
  }

  void wait_for_consumers(std::string_view what, Ready ready) {
    for (auto& [name, output] : outputs_) {
      if (wait(what, output.publisher, ready))
        static_cast<void>(output.publisher.wait_for_watchers(kPatienceWithWatchers));
    }
  }

  const Bus& bus_;
  const ReplayOptions& options_;
  StatusPublisher status_;
  Pacer pacer_;
  std::map<std::string, Output> outputs_;
  int64_t count_ = 0;
};

}  // namespace

int64_t replay_tensors(const Bus& bus, const ReplayOptions& options) {
  if (options.input.rate_hz) refuse("recorded tensors keep their own times. Use --speed instead of --rate.");
  std::optional<RecordedTensors> tensors(options.input);
  TensorPlayer player(bus, options);
  player.play(*tensors);
  const std::stop_token& stop = options.input.stop;
  if (player.count() == 0 && !stop.stop_requested()) refuse("{} holds no tensor in that range", options.input.path);
  while (options.input.loop && !stop.stop_requested()) player.play(tensors.emplace(options.input));
  player.finish();
  return player.count();
}

}  // namespace camwarp
