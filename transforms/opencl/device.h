#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "transforms/backend.h"

namespace camwarp::opencl {

// The little-endian devices of every platform; none where OpenCL is not installed.
std::vector<cl::Device> all_devices();

// One device with its context, its queue and warp.cl built for it.
class Device {
 public:
  Device(cl::Device which, BackendOptions options);

  bool has_extension(std::string_view name) const;
  std::string description() const;

  // How many frame buffers the kernels take when an output has `cameras`: a few sizes, to keep programs few.
  static size_t frame_arguments(size_t cameras) { return cameras == 1 ? 1 : cameras <= 4 ? 4 : cameras <= 8 ? 8 : 32; }
  // Thread-safe.
  cl::Kernel kernel(const char* name, size_t cameras = 1);

  // Waits for all of `queue`. Throws BackendError if a command failed or the time limit passed.
  void wait();

  const cl::Device id;
  const cl::Context context;
  const cl::CommandQueue queue;

 private:
  struct Completion;

  cl::Program build(size_t frames) const;

  const BackendOptions options_;
  std::mutex programs_mutex_;
  std::map<size_t, cl::Program> programs_;
  std::shared_ptr<Completion> completion_;
};

}  // namespace camwarp::opencl
