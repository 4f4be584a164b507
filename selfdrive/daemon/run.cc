#include "selfdrive/daemon/run.h"

#include <utility>

#include "selfdrive/rig/running_rig.h"

namespace camwarp {

Run::Run(Surroundings& surroundings, Rig rig, std::unique_ptr<Backend> backend, PipelineOptions options,
         std::function<void(const Calibration&)> on_calibration)
    : surroundings_(surroundings), rig_(std::move(rig)), backend_(std::move(backend)), options_(std::move(options)) {
  outputs_.emplace(rig_, id_, surroundings, std::move(on_calibration));
}

void Run::plan() { pipeline_.emplace(std::move(rig_), std::move(backend_), *outputs_, std::move(options_)); }

void Run::begin(const Bus& bus, Run* before) {
  try {
    inputs_.emplace(surroundings_, pipeline_->rig(), before ? &*before->inputs_ : nullptr);
  } catch (const std::exception& error) {
    if (!before) throw;
    refuse("{}", error.what());
  }
  if (before) before->pipeline_->finish_warps();
  outputs_->open(bus, before ? &*before->outputs_ : nullptr);
  if (before) {
    pipeline_->continue_from(*before->pipeline_);
    // The old pipeline may be in the middle of a slow plan, which its destructor waits for. Its rings need not.
    before->pipeline_->backend().forget_buffers();
    before->health_.reset();
    before->outputs_.reset();
  }
  health_.emplace(*pipeline_, *inputs_, *outputs_, surroundings_.now_ns());
}

RunningRig Run::describe() const {
  RunningRig running = running_rig(pipeline_->rig().text);
  running.run_id = id_;
  for (const RigSource& source : pipeline_->rig().sources) {
    if (source.is_on_bus()) running.frame_streams.push_back(source.name);
  }
  for (const Outputs::Output& output : outputs_->all()) running.tensor_streams.push_back(output.name);
  return running;
}

}  // namespace camwarp
