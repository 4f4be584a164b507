#pragma once

#include "transforms/backend.h"

namespace camwarp {

// Defines the bytes that every other backend must write.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace camwarp
