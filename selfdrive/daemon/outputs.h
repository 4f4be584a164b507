#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "msgs/tensors.h"
#include "selfdrive/daemon/inputs.h"

namespace camwarp {

// Puts the pipeline's tensors on the bus. They are made in the rings' own slots.
class Outputs : public TensorSink {
 public:
  static constexpr size_t kLatencyWindow = 512;

  // What an output has published, across reloads.
  struct Record {
    uint64_t tensors = 0;
    int64_t publish_ns = 0;
    std::array<int64_t, kLatencyWindow> latencies_ns{};  // Of the latest tensors, in no order.
    std::vector<std::string> missing_cameras;            // From the latest.
    int oldest_entry = 0;                                // Of the history that the latest had.
  };

  struct Output {
    std::string name;
    size_t bytes = 0;
    std::vector<int> sources;  // Of its whole set.
    int oldest_entry = 0;      // Of a picture's history, as in the rig.
    std::shared_ptr<TensorPublisher> publisher;

    Record record;

    bool is_waiting = false;  // For a consumer of every tensor.
    bool is_finished = true;  // Nothing has been published since the end of a stream was marked.
  };

  // Touches nothing on the bus yet.
  Outputs(const Rig& rig, uint64_t run_id, const Surroundings& surroundings,
          std::function<void(const Calibration&)> on_calibration);

  // Takes over the rings of `before` that still fit, so that their consumers notice no reload, and makes the others.
  // `before` is whole if this throws InputError.
  void open(const Bus& bus, Outputs* before);

  // Also forgets which outputs wait: the next turn finds that out anew.
  void add_to(WaitSet& waits);
  // Tells consumers where a replay has ended, waiting up to `timeout` for each output's.
  void finish_ended(const Inputs& inputs, const Pipeline& pipeline, Timeout timeout = {});

  const std::vector<Output>& all() const { return outputs_; }

  std::span<uint8_t> begin(int tensor) override { return outputs_[tensor].publisher->begin(); }
  void publish(int tensor, TensorInfo& info) override;
  bool is_wanted(int tensor) override { return outputs_[tensor].publisher->has_readers(); }
  void pass_over(int tensor, const TensorInfo& info) override;
  int kept_count() const override { return slots_ - 1; }
  std::span<const uint8_t> earlier(int tensor, int age) const override;
  bool has_room(int tensor) override;
  bool is_past(int64_t deadline_ns) override { return surroundings_.now_ns() > deadline_ns; }
  void on_calibration(const Calibration& calibration) override { on_calibration_(calibration); }

 private:
  static void count(Output& output, const TensorInfo& info, int64_t publish_ns);

  std::vector<Output> outputs_;
  const Surroundings& surroundings_;
  int slots_;
  uint64_t run_id_;
  std::function<void(const Calibration&)> on_calibration_;
};

}  // namespace camwarp
