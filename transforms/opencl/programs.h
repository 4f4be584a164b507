#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace camwarp::opencl {

// One for each kind of Reads, and one to check imports.
enum class Program : uint8_t { kMap, kSeparable, kResize, kProbe };

// How many frame buffers the kernels take when an output has `cameras`: a few sizes, to keep programs few.
constexpr size_t frame_arguments(size_t cameras) { return cameras == 1 ? 1 : cameras <= 4 ? 4 : cameras <= 8 ? 8 : 32; }

std::string source_of(Program program, size_t frames);

}  // namespace camwarp::opencl
