#include "transforms/opencl/device.h"

#include <condition_variable>

#include "common/error.h"
#include "common/files.h"
#include "common/hash.h"
#include "common/log.h"
#include "transforms/opencl/table.h"

namespace camwarp::opencl {
namespace {

constexpr std::string_view kKernelSource =
#include "transforms/opencl/warp.cl.inc"
    ;
constexpr const char* kBuildOptions = "-cl-std=CL1.2 -w";
constexpr size_t kMaxBinaryBytes = 64 << 20;

std::string source_for(size_t frames) {
  std::string parameters = "global const uchar* frame0", arguments = "frame0", choice;
  for (size_t camera = 1; camera < frames; ++camera) {
    parameters += fmt::format(", global const uchar* frame{}", camera);
    arguments += fmt::format(", frame{}", camera);
    choice += fmt::format("(camera) == {0} ? frame{0} : ", camera);
  }
  std::string source =
      fmt::format("#define FRAME_PARAMETERS {}\n#define FRAME_ARGUMENTS {}\n#define FRAME_OF(camera) ({}frame0)\n",
                  parameters, arguments, choice);
  const auto define = [&](std::string_view name, auto value) {
    source += fmt::format("#define {} {}\n", name, static_cast<int>(value));
  };
  define("MAX_CAMERAS", kMaxCameras);
  define("PREFETCH_GROUPS", kPrefetchGroups);
  define("BLEND_SHIFT", kBlendShift);
  define("COLOR_SHIFT", RgbFromYuv::kShift);
  define("GROUP_ONE_ROW", GroupKind::kOneRow);
  define("GROUP_UNSEEN", GroupKind::kUnseen);
  define("GROUP_LISTED", GroupKind::kListed);
  const auto define_all = [&](const std::string& prefix, std::span<const std::string_view> names) {
    for (size_t value = 0; value < names.size(); ++value) {
      std::string name = prefix;
      for (const char letter : names[value]) name += static_cast<char>(std::toupper(letter));
      define(name, value);
    }
  };
  define_all("LAYOUT_", kLayoutNames);
  define_all("BORDER_", kBorderNames);
  return source.append(kKernelSource);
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

struct Device::Completion {
  std::mutex mutex;
  std::condition_variable changed;
  cl_int status = CL_COMPLETE;
  // Held while the driver may still call back, which after a hang can be when the Device is gone.
  std::shared_ptr<Completion> self;
};

Device::Device(cl::Device which, BackendOptions options)
    : id(std::move(which)),
      context(id),
      queue(context, id),
      options_(std::move(options)),
      completion_(std::make_shared<Completion>()) {}

bool Device::has_extension(std::string_view name) const {
  return fmt::format(" {} ", id.getInfo<CL_DEVICE_EXTENSIONS>()).find(fmt::format(" {} ", name)) != std::string::npos;
}

std::string Device::description() const {
  return fmt::format("{}, {}, driver {}", id.getInfo<CL_DEVICE_NAME>(), id.getInfo<CL_DEVICE_VERSION>(),
                     id.getInfo<CL_DRIVER_VERSION>());
}

cl::Kernel Device::kernel(const char* name, size_t cameras) {
  const std::lock_guard lock(programs_mutex_);
  const size_t frames = frame_arguments(cameras);
  if (!programs_.contains(frames)) programs_[frames] = build(frames);
  return {programs_[frames], name};
}

cl::Program Device::build(size_t frames) const {
  const std::string source = source_for(frames);
  const std::filesystem::path cached =
      options_.cache_dir / fmt::format("opencl-{:016x}.bin", hash_text(description() + kBuildOptions + source));
  if (std::error_code ignored; !options_.cache_dir.empty() && exists(cached, ignored)) {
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
  if (options_.cache_dir.empty()) return program;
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

void Device::wait() {
  if (options_.timeout_ms == 0) {
    queue.finish();
    return;
  }
  cl::Event marker;
  queue.enqueueMarkerWithWaitList(nullptr, &marker);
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
  queue.flush();

  std::unique_lock lock(completion.mutex);
  if (!completion.changed.wait_for(lock, std::chrono::milliseconds(options_.timeout_ms),
                                   [&] { return !completion.self; })) {
    throw BackendError(fmt::format("the OpenCL device did not finish within {} ms", options_.timeout_ms));
  }
  if (completion.status != CL_COMPLETE) {
    throw BackendError(fmt::format("an OpenCL command failed with error {}", completion.status));
  }
}

}  // namespace camwarp::opencl
