#pragma once

#include "transforms/backend.h"

namespace camwarp::opencl {

// GPUs first.
std::vector<std::string> backend_names();

// `name` is "opencl" or one of backend_names().
std::unique_ptr<Backend> make_backend(std::string_view name, const BackendOptions& options);

}  // namespace camwarp::opencl
