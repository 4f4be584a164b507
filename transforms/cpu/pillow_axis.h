#pragma once

#include <vector>

#include "transforms/cpu/plans.h"

namespace camwarp::cpu {

// PillowWeights as the kernels take them. An odd tap is paired with one that weighs 0.
class PillowAxis {
 public:
  PillowAxis(const PillowWeights& axis, bool reversed);

  // The weights of this output and those after it.
  PillowTaps from(size_t output) const {
    if (digits_.empty()) return {nullptr, &halves_[output * pairs], pairs};
    return {&digits_[output * pairs], nullptr, pairs, top_shift_};
  }
  size_t bytes() const { return bytes_in(first, digits_, halves_); }

  int taps;
  size_t pairs;
  std::vector<int32_t> first;

 private:
  std::vector<WeightDigits> digits_;
  std::vector<WeightHalves> halves_;
  int top_shift_ = 0;
};

}  // namespace camwarp::cpu
