#include "transforms/opencl/device.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>

#include "common/error.h"
#include "common/files.h"
#include "common/hash.h"
#include "common/log.h"

namespace camwarp::opencl {
namespace {

constexpr const char* kBuildOptions = "-cl-std=CL1.2 -w";
constexpr size_t kMaxBinaryBytes = 64 << 20;
constexpr int kFirstLaunchMs = 60'000;
constexpr size_t kUsualCommands = 1024;

void check_status(cl_int status) {
  if (status != CL_COMPLETE) throw BackendError(fmt::format("a command ended with OpenCL error {}", status));
}

// A cached binary follows a line with its hash, because drivers crash on damaged ones.
std::string hash_line(std::string_view binary) { return fmt::format("{:016x}\n", hash_text(binary)); }

}  // namespace

std::vector<cl::Device> all_devices() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> usable;
  for (const cl::Platform& platform : platforms) {
    if (clGetDeviceIDs(platform(), CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS || count == 0) continue;
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    for (const cl::Device& device : devices) {
      if (device.getInfo<CL_DEVICE_ENDIAN_LITTLE>() != 0) usable.push_back(device);
    }
  }
  // Loaders list platforms in varying order, and an index must name the same device in every process.
  std::ranges::stable_sort(usable, {}, [](const cl::Device& device) {
    return std::pair((device.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_GPU) == 0, device.getInfo<CL_DEVICE_NAME>());
  });
  return usable;
}

Device::Device(cl::Device which, BackendOptions given)
    : id(std::move(which)),
      context(id),
      options(std::move(given)),
      is_cpu(id.getInfo<CL_DEVICE_TYPE>() == CL_DEVICE_TYPE_CPU) {}

bool Device::has_extension(std::string_view name) const {
  return fmt::format(" {} ", id.getInfo<CL_DEVICE_EXTENSIONS>()).find(fmt::format(" {} ", name)) != std::string::npos;
}

std::string Device::description() const {
  return fmt::format("{}, {}, driver {}", id.getInfo<CL_DEVICE_NAME>(), id.getInfo<CL_DEVICE_VERSION>(),
                     id.getInfo<CL_DRIVER_VERSION>());
}

cl::Kernel Device::kernel(Program program, const char* name, size_t cameras) {
  const std::lock_guard lock(programs_mutex_);
  const size_t frames = frame_arguments(cameras);
  cl::Program& built = programs_[{program, frames}];
  if (built() == nullptr) built = build(source_of(program, frames));
  return {built, name};
}

cl::Program Device::build(const std::string& source) const {
  const std::filesystem::path cached =
      options.cache_dir / fmt::format("opencl-{:016x}.bin", hash_text(description() + kBuildOptions + source));
  if (std::error_code ignored; !options.cache_dir.empty() && exists(cached, ignored)) {
    try {
      const std::string file = read_file(cached, kMaxBinaryBytes);
      const std::string_view binary = std::string_view(file).substr(file.find('\n') + 1);
      if (!file.starts_with(hash_line(binary))) refuse("it is damaged");
      cl::Program program(context, {id}, {{binary.begin(), binary.end()}});
      program.build(kBuildOptions);
      return program;
    } catch (const std::exception& error) {
      log_warning("compiling anew, since {} is of no use: {}", cached.string(), error.what());
    }
  }

  cl::Program program(context, source);
  try {
    program.build(kBuildOptions);
  } catch (const cl::Error&) {
    throw BackendError(fmt::format("{} cannot compile the kernels: {}", description(),
                                   program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(id)));
  }
  if (options.cache_dir.empty()) return program;
  try {
    const std::vector<unsigned char> bytes = program.getInfo<CL_PROGRAM_BINARIES>().at(0);
    const std::string binary(bytes.begin(), bytes.end());
    AtomicFile file(cached);
    file.append(hash_line(binary) + binary);
    file.commit();
  } catch (const std::exception& error) {
    log_warning("the compiled OpenCL program is not cached: {}", error.what());
  }
  return program;
}

struct Queue::Completion {
  std::mutex mutex;
  std::condition_variable changed;
  cl_int status = CL_COMPLETE;
  // Held while the driver may still call back, which after a hang can be when the Queue is gone.
  std::shared_ptr<Completion> self;
};

Queue::Queue(const Device& device)
    : device_(device), queue_(device.context, device.id), completion_(std::make_shared<Completion>()) {
  watched_.reserve(kUsualCommands);
}

void Queue::wait(Work work) {
  const int limit_ms = device_.options.timeout_ms;
  if (limit_ms == 0) {
    queue_.finish();
  } else {
    wait_at_most(work == Work::kFirstLaunch ? std::max(limit_ms, kFirstLaunchMs) : limit_ms);
  }
  for (const cl::Event& event : watched_) {
    const cl_int status = event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>();
    // Errors are negative. A driver need not have marked the command complete yet.
    check_status(std::min(status, CL_COMPLETE));
  }
  watched_.clear();
}

void Queue::wait_at_most(int limit_ms) {
  cl::Event marker;
  queue_.enqueueMarkerWithWaitList(nullptr, &marker);
  Completion& completion = *completion_;
  completion.self = completion_;
  const auto on_complete = [](cl_event, cl_int status, void* data) {
    auto& done = *static_cast<Completion*>(data);
    std::shared_ptr<Completion> keep;
    const std::lock_guard lock(done.mutex);
    keep = std::move(done.self);
    done.status = status;
    done.changed.notify_one();
  };
  marker.setCallback(CL_COMPLETE, on_complete, &completion);
  queue_.flush();

  // Counting short waits notices another thread's failure, and leaves out time for which the process was stopped.
  constexpr int kSliceMs = 50;
  std::unique_lock lock(completion.mutex);
  for (int waited_ms = 0; completion.self; waited_ms += kSliceMs) {
    if (device_.failed) throw BackendError("the OpenCL device has failed");
    if (waited_ms >= limit_ms)
      throw BackendError(fmt::format("the OpenCL device did not finish within {} ms", limit_ms));
    completion.changed.wait_for(lock, std::chrono::milliseconds(kSliceMs), [&] { return !completion.self; });
  }
  check_status(completion.status);
}

}  // namespace camwarp::opencl
