#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/frame_buffer.h"
#include "common/frame_layout.h"
#include "transforms/reads.h"
#include "transforms/tensor_format.h"

namespace [[gnu::visibility("default")]] camwarp {

// What an output reads, laid out for one backend, one tensor format and one layout of each camera's frames.
class Plan {
 public:
  virtual ~Plan() = default;

  // Begins to warp one frame of each of the output's cameras into `tensor`, which is TensorFormat::frame_bytes() long.
  // The tensor is whole, and the buffers are free again, once Backend::finish() has returned; until then the plan
  // must not be started again. A camera whose buffer is empty is missing: its samples become the border value.
  // Throws InputError for a buffer shorter than its layout. Does not allocate.
  virtual void start(std::span<const FrameBuffer> frames, std::span<uint8_t> tensor) = 0;

  virtual size_t bytes() const = 0;
};

// Runs plans. Every backend writes the same bytes. It must outlive its plans.
class Backend {
 public:
  virtual ~Backend() = default;

  // As make_backend() takes it, in full: "reference", "cpu:avx2", "opencl:0".
  virtual std::string name() const = 0;
  // The device and driver, for logs and bug reports.
  virtual std::string description() const = 0;

  // `layouts` has one entry for each of the output's cameras. The plan keeps no reference to the arguments.
  // Another thread may call this while plans run; everything else belongs to one thread at a time.
  virtual std::unique_ptr<Plan> make_plan(const Reads& reads, std::span<const FrameLayout> layouts,
                                          const TensorFormat& format) = 0;

  // Waits for every started plan. Throws BackendError if the device fails or hangs; the backend is then of no more use.
  virtual void finish() {}

  // Lets go of every buffer imported by its FrameBuffer::id.
  virtual void forget_buffers() {}
};

class BackendError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct BackendOptions {
  // `cpu`: how many threads share one large output.
  int threads = 1;
  // `opencl`: where compiled programs are kept; nowhere if empty.
  std::filesystem::path cache_dir;
  // `opencl`: how long finish() waits before it calls the device hung; 0 for no limit. A plan's first launch, in which
  // drivers finish compiling, is made by make_plan() and has a minute.
  int timeout_ms = 0;
};

// `name` is "reference", "cpu" (the best SIMD target), "cpu:TARGET", "opencl" (the first GPU, else the first device)
// or "opencl:INDEX". Throws InputError if this machine has no such backend.
std::unique_ptr<Backend> make_backend(std::string_view name, const BackendOptions& options = {});

// Full names of the SIMD targets that this CPU runs, best first.
std::vector<std::string> cpu_backend_names();
// Full names of the OpenCL devices. Loads their drivers into this process.
std::vector<std::string> opencl_backend_names();

}  // namespace camwarp
