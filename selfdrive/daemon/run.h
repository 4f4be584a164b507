#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "selfdrive/daemon/health.h"

namespace camwarp {

// The daemon's time with one rig, which tensors name by its run_id. A reload makes another beside it.
class Run {
 public:
  // Touches nothing on the bus.
  Run(Surroundings& surroundings, Rig rig, std::unique_ptr<Backend> backend, PipelineOptions options,
      std::function<void(const Calibration&)> on_calibration);

  // The slow step, which any thread may take.
  void plan();
  // Takes over from `before`, if there is one. That is whole if this throws InputError, and otherwise only fit to be
  // destroyed, on any thread.
  void begin(const Bus& bus, Run* before);

  uint64_t id() const { return id_; }
  RunningRig describe() const;
  Pipeline& pipeline() { return *pipeline_; }
  Inputs& inputs() { return *inputs_; }
  Outputs& outputs() { return *outputs_; }
  Health& health() { return *health_; }

 private:
  Surroundings& surroundings_;
  const uint64_t id_ = random_id();
  // Until plan():
  Rig rig_;
  std::unique_ptr<Backend> backend_;
  PipelineOptions options_;

  std::optional<Outputs> outputs_;
  std::optional<Inputs> inputs_;
  std::optional<Pipeline> pipeline_;  // After the inputs, whose buffers its backend has imported.
  std::optional<Health> health_;
};

}  // namespace camwarp
