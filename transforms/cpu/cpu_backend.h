#pragma once

#include "transforms/backend.h"
#include "transforms/cpu/kernels.h"

namespace camwarp::cpu {

// The targets that this CPU runs, best first.
std::vector<const Kernels*> supported_kernels();

std::unique_ptr<Backend> make_backend(const Kernels& kernels, int threads);

// Null for any other backend.
std::unique_ptr<Plan> plan_if_cpu(Backend& backend, const PerspectiveMap& map, const FrameLayout& layout,
                                  const TensorFormat& format);

}  // namespace camwarp::cpu
