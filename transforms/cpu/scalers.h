#pragma once

// The filters of the exact resizes, on strips.

#include <memory>

#include "transforms/cpu/plans.h"

namespace camwarp::cpu {

// Makes the part of a scaled image that its output keeps, already flipped: R, G and B, or one channel of a mono frame.
class Scaler {
 public:
  // Is given each row in turn, at its place in a row as wide as the output. It may change all of that.
  class Sink {
   public:
    virtual void take(int row, const Rows& rows, const Workspace& work) = 0;

   protected:
    ~Sink() = default;
  };

  virtual ~Scaler() = default;

  // Rows `top` to `bottom` of Resize::kept().
  virtual void scale(const uint8_t* frame, int top, int bottom, const Workspace& work, Sink& sink) const = 0;
  virtual size_t bytes() const = 0;
};

// The output keeps at least one pixel.
std::unique_ptr<Scaler> make_scaler(const Resize& resize, const PlanInputs& inputs, ScratchLayout& scratch);

}  // namespace camwarp::cpu
