#pragma once

#include "transforms/backend.h"
#include "transforms/cpu/kernels.h"

namespace camwarp::cpu {

// The targets that this CPU runs, best first.
std::vector<const Kernels*> supported_kernels();

std::unique_ptr<Backend> make_backend(const Kernels& kernels, int threads);

}  // namespace camwarp::cpu
