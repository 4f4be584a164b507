#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "common/frame.h"
#include "msgs/tensors.h"
#include "selfdrive/rig/rig.h"
#include "transforms/backend.h"

namespace camwarp {

// Draws an output's cameras, each with the output's footprint outlined, and to their right the tensor's newest frame at
// its own size. A stack has one such panel for each of its outputs.
class Sheet {
 public:
  // The whole frame that a tensor's source stands for, or null to draw on black.
  using FrameOf = std::function<const Frame*(const TensorSource&)>;

  // Throws InputError unless `name` is an output or a stack.
  Sheet(Rig rig, std::string_view name);
  Sheet(const Sheet&) = delete;
  ~Sheet();

  // Packed RGB, of even width and height.
  Frame draw(const Tensor& tensor, const FrameOf& frame_of);

 private:
  class Panel;

  Rig rig_;
  std::unique_ptr<Backend> backend_;
  std::vector<Panel> panels_;
};

}  // namespace camwarp
