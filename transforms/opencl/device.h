#pragma once

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "transforms/backend.h"
#include "transforms/opencl/programs.h"

namespace camwarp::opencl {

// The little-endian devices of every platform; none where OpenCL is not installed.
std::vector<cl::Device> all_devices();

// One device with its context and the programs built for it.
class Device {
 public:
  Device(cl::Device which, BackendOptions given);

  bool has_extension(std::string_view name) const;
  std::string description() const;

  // Thread-safe.
  cl::Kernel kernel(Program program, const char* name, size_t cameras = 1);

  const cl::Device id;
  const cl::Context context;
  const BackendOptions options;
  const bool is_cpu;
  // Once set, nothing of the driver's is touched again, and every wait ends.
  std::atomic<bool> failed = false;

 private:
  cl::Program build(const std::string& source) const;

  std::mutex programs_mutex_;
  std::map<std::pair<Program, size_t>, cl::Program> programs_;
};

// An in-order queue, for one thread at a time.
class Queue {
 public:
  // Drivers finish compiling a kernel in its first launch.
  enum class Work : uint8_t { kUsual, kFirstLaunch };

  explicit Queue(const Device& device);

  const cl::CommandQueue* operator->() const { return &queue_; }

  // The event for a command that must succeed. One that ends in error shows it there and nowhere else.
  cl::Event* watch() { return &watched_.emplace_back(); }

  // Waits for every command. Throws BackendError if a watched one failed or the time limit passed.
  void wait(Work work = Work::kUsual);

 private:
  struct Completion;

  void wait_at_most(int limit_ms);

  const Device& device_;
  cl::CommandQueue queue_;
  std::vector<cl::Event> watched_;
  std::shared_ptr<Completion> completion_;
};

}  // namespace camwarp::opencl
