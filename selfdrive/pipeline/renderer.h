#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "selfdrive/pipeline/types.h"
#include "transforms/backend.h"

namespace camwarp {

// Makes a tensor again from what its metadata names. No rule of the pipeline is run a second time, so drops, pairing,
// missing cameras, history resets and calibration changes come out as they were, in any order of tensors.
class TensorRenderer {
 public:
  // Each returns null if it has no such thing. What they return must stay valid until the next call of find_frame
  // for another history entry, or the end of render(). find_calibration is asked only for ids that are not 0 and not
  // among the tensor's own calibrations.
  using FindFrame = std::function<const Frame*(int source, const TensorSource&)>;
  using FindCalibration = std::function<const Calibration*(const TensorSource&)>;

  // Both must outlive the renderer.
  TensorRenderer(const Rig& rig, Backend& backend);
  ~TensorRenderer();

  // Fills `tensor`, which is info.byte_count() long, for any of the rig's tensors. False if a frame or a calibration
  // was not found. Throws InputError if `info` or a frame does not fit the rig.
  [[nodiscard]] bool render(const TensorInfo& info, const FindFrame& find_frame,
                            const FindCalibration& find_calibration, std::span<uint8_t> tensor);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace camwarp
