#include "transforms/opencl/opencl_backend.h"

#include <atomic>
#include <chrono>
#include <cstring>

#include "common/error.h"
#include "transforms/opencl/frame_importer.h"
#include "transforms/opencl/table.h"
#include "transforms/reference.h"
#include "transforms/sampling.h"

namespace camwarp::opencl {
namespace {

// The kernels' arguments, in order.
enum Argument : cl_uint { kTensor, kSetup, kHeads, kEntries, kTaps, kTables, kPresent, kFirstFrame };

constexpr size_t kDefaultGroupItems = 64;
constexpr size_t kLeastTunedItems = 8192;
constexpr size_t kMaxPlansInFlight = 64;

// What the backend and its plans share.
struct Session {
  Session(const cl::Device& id, const BackendOptions& options) : device(id, options), importer(device) {
    started.reserve(kMaxPlansInFlight);
    frames.reserve(kMaxPlansInFlight * kMaxCameras);
  }

  struct Started {
    cl::Buffer result;
    void* mapped;
    std::span<uint8_t> tensor;
  };

  // Turns OpenCL's errors into BackendError and remembers that the device is no longer to be touched.
  template <typename Action>
  auto guarded(const Action& action) {
    if (failed) throw BackendError("the OpenCL device has failed");
    try {
      return action();
    } catch (const cl::Error& error) {
      failed = true;
      throw BackendError(fmt::format("{} failed with OpenCL error {}", error.what(), error.err()));
    } catch (const BackendError&) {
      failed = true;
      throw;
    }
  }

  Device device;
  FrameImporter importer;
  std::vector<Started> started;
  std::vector<cl::Buffer> frames;  // Of the started plans: a kernel does not keep its arguments alive.
  std::atomic<bool> failed = false;
  std::mutex tuning_mutex;
  std::map<std::pair<bool, size_t>, size_t> group_items;  // By RGB or not, and number of frame arguments.
};

// Everything of a plan that lives in the driver.
struct Launch {
  cl::Kernel kernel;
  cl::Buffer result;
  std::vector<cl::Buffer> constants;
  std::vector<cl::Buffer> uploads;  // By camera.
};

class OpenClPlan : public Plan {
 public:
  OpenClPlan(Session& session, const Map& map, std::span<const FrameLayout> layouts, const TensorFormat& format)
      : session_(session), layouts_(layouts.begin(), layouts.end()), format_(format), bytes_(format.frame_bytes()) {
    Table table(map, layouts, format);
    table.taps.emplace_back();  // A buffer may not be empty.
    touched_ = table.touched;
    const bool rgb = is_rgb(format.layout);
    items_ = static_cast<size_t>(rgb ? table.setup.luma_groups : table.setup.groups);

    Launch& launch = *launch_;
    launch.kernel = session.device.kernel(rgb ? "warp_to_rgb" : "warp_to_yuv", layouts.size());
    launch.result = cl::Buffer(session.device.context, CL_MEM_WRITE_ONLY | CL_MEM_ALLOC_HOST_PTR, format.frame_bytes());
    launch.uploads.resize(layouts.size());
    launch.kernel.setArg(kTensor, launch.result);
    auto tables = format.tables();
    set_constant(kSetup, std::span(&table.setup, 1));
    set_constant(kHeads, std::span(table.heads));
    set_constant(kEntries, std::span(table.entries));
    set_constant(kTaps, std::span(table.taps));
    set_constant(kTables, std::span(tables));
    for (size_t camera = 0; camera < Device::frame_arguments(layouts.size()); ++camera) set_frame(camera, {});
    group_items_ = choose_group_items();
  }

  ~OpenClPlan() override {
    // Releasing an object may wait for a device that will never answer.
    if (session_.failed) (void)launch_.release();
  }

  void start(std::span<const FrameBuffer> frames, std::span<uint8_t> tensor) override {
    check_buffers(layouts_, format_, frames, tensor);
    session_.guarded([&] {
      cl_uint present = 0;
      for (size_t camera = 0; camera < frames.size(); ++camera) {
        cl::Buffer& buffer = session_.frames.emplace_back();
        if (!frames[camera].bytes.empty()) {
          present |= 1U << camera;
          buffer = session_.importer.acquire(frames[camera], layouts_[camera].end());
          if (buffer() == nullptr) buffer = upload(camera, frames[camera].bytes);
        }
        set_frame(camera, buffer);
      }
      launch_->kernel.setArg(kPresent, present);
      const cl::CommandQueue& queue = session_.device.queue;
      enqueue(queue, group_items_);
      // The device never writes the caller's tensor itself: after a hang it could do so at any later time.
      void* mapped = queue.enqueueMapBuffer(launch_->result, CL_FALSE, CL_MAP_READ, 0, format_.frame_bytes());
      session_.started.push_back({launch_->result, mapped, tensor.first(format_.frame_bytes())});
    });
  }

  size_t bytes() const override { return bytes_; }

 private:
  template <typename T, size_t kExtent>
  void set_constant(Argument argument, std::span<T, kExtent> values) {
    launch_->constants.emplace_back(session_.device.context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                    values.size_bytes(), values.data());
    launch_->kernel.setArg(argument, launch_->constants.back());
    bytes_ += values.size_bytes();
  }

  // An argument that is never read still has to be a buffer.
  void set_frame(size_t camera, const cl::Buffer& buffer) {
    launch_->kernel.setArg(static_cast<cl_uint>(kFirstFrame + camera),
                           buffer() != nullptr ? buffer : launch_->constants.back());
  }

  const cl::Buffer& upload(size_t camera, std::span<const uint8_t> frame) {
    const FrameLayout& layout = layouts_[camera];
    cl::Buffer& buffer = launch_->uploads[camera];
    if (buffer() == nullptr) buffer = cl::Buffer(session_.device.context, CL_MEM_READ_ONLY, layout.end());
    for (int plane = 0; plane < layout.plane_count(); ++plane) {
      const auto [first, last] = touched_[camera][plane == 0 ? 0 : 1];
      if (first > last) continue;
      const size_t stride = layout.planes[plane].stride, offset = layout.planes[plane].offset + first * stride;
      session_.device.queue.enqueueWriteBuffer(buffer, CL_FALSE, offset,
                                               (last - first) * stride + layout.row_bytes(plane), &frame[offset]);
    }
    return buffer;
  }

  void enqueue(const cl::CommandQueue& queue, size_t group_items) const {
    queue.enqueueNDRangeKernel(launch_->kernel, cl::NullRange, (items_ + group_items - 1) / group_items * group_items,
                               group_items);
  }

  // The first large plan of each kernel is timed, and its best size serves those after it.
  size_t choose_group_items() {
    const size_t most = launch_->kernel.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(session_.device.id);
    if (items_ < kLeastTunedItems || most <= kDefaultGroupItems / 2) return std::min(kDefaultGroupItems, most);
    const std::lock_guard lock(session_.tuning_mutex);
    size_t& best = session_.group_items[{is_rgb(format_.layout), Device::frame_arguments(layouts_.size())}];
    if (best == 0) best = fastest_group_items(most);
    return best;
  }

  size_t fastest_group_items(size_t most) {
    const cl::CommandQueue queue(session_.device.context, session_.device.id);
    const size_t frame_bytes = std::ranges::max(layouts_, {}, &FrameLayout::end).end();
    const cl::Buffer frame(session_.device.context, CL_MEM_READ_ONLY, frame_bytes);
    queue.enqueueFillBuffer(frame, cl_uchar{128}, 0, frame_bytes);
    for (size_t camera = 0; camera < layouts_.size(); ++camera) set_frame(camera, frame);
    launch_->kernel.setArg(kPresent, ~cl_uint{0});
    std::pair best(std::chrono::steady_clock::duration::max(), size_t{0});
    for (size_t candidate = kDefaultGroupItems / 2; candidate <= std::min<size_t>(most, 256); candidate *= 2) {
      for (int run = 0; run < 4; ++run) {
        const auto began = std::chrono::steady_clock::now();
        enqueue(queue, candidate);
        queue.finish();
        best = std::min(best, {std::chrono::steady_clock::now() - began, candidate});
      }
    }
    return best.second;
  }

  Session& session_;
  const std::vector<FrameLayout> layouts_;
  const TensorFormat format_;
  std::vector<std::array<TouchedRows, 2>> touched_;
  std::unique_ptr<Launch> launch_ = std::make_unique<Launch>();
  size_t bytes_, items_ = 0, group_items_ = 0;
};

class OpenClBackend : public Backend {
 public:
  OpenClBackend(std::string name, const cl::Device& id, const BackendOptions& options)
      : name_(std::move(name)),
        session_(std::make_unique<Session>(id, options)),
        description_(session_->device.description() + "; " + session_->importer.description()) {}

  ~OpenClBackend() override {
    if (session_->failed) (void)session_.release();  // As in ~OpenClPlan().
  }

  std::string name() const override { return name_; }
  std::string description() const override { return description_; }

  std::unique_ptr<Plan> make_plan(const Reads& reads, std::span<const FrameLayout> layouts,
                                  const TensorFormat& format) override {
    check_plan_inputs(reads, layouts, format);
    const auto* separable = std::get_if<SeparableMap>(&reads);
    if (std::holds_alternative<Resize>(reads) || format.pad_after_normalize ||
        std::ranges::any_of(layouts, [](const FrameLayout& l) { return info_of(l.format).chroma != k420; })) {
      return make_reference_backend()->make_plan(reads, layouts, format);
    }
    const Map& map = separable ? expanded(*separable) : std::get<Map>(reads);
    return session_->guarded([&] { return std::make_unique<OpenClPlan>(*session_, map, layouts, format); });
  }

  void finish() override {
    Session& session = *session_;
    session.guarded([&] {
      if (session.started.empty()) return;
      session.importer.release_to_host();
      session.device.wait();
      for (const auto& [result, mapped, tensor] : session.started) {
        std::memcpy(tensor.data(), mapped, tensor.size());
        session.device.queue.enqueueUnmapMemObject(result, mapped);
      }
      session.started.clear();
      session.frames.clear();
    });
  }

  // A failure here is reported by the next start().
  void forget_buffers() override {
    try {
      session_->guarded([&] { session_->importer.forget(); });
    } catch (const BackendError&) {
    }
  }

 private:
  const std::string name_;
  std::unique_ptr<Session> session_;
  const std::string description_;
};

std::string name_for(size_t index) { return fmt::format("opencl:{}", index); }

}  // namespace

std::vector<std::string> backend_names() {
  std::vector<std::string> names(all_devices().size());
  for (size_t index = 0; index < names.size(); ++index) names[index] = name_for(index);
  return names;
}

std::unique_ptr<Backend> make_backend(std::string_view name, const BackendOptions& options) {
  try {
    const std::vector<cl::Device> devices = all_devices();
    if (devices.empty()) {
      refuse("no OpenCL device was found. Install your GPU's driver or pocl-opencl-icd, or choose the cpu backend.");
    }
    for (size_t index = 0; index < devices.size(); ++index) {
      if (name != "opencl" && name != name_for(index)) continue;
      return std::make_unique<OpenClBackend>(name_for(index), devices[index], options);
    }
    refuse("there is no backend \"{}\": the OpenCL devices are opencl:0 to {}", name, name_for(devices.size() - 1));
  } catch (const cl::Error& error) {
    throw BackendError(fmt::format("cannot open {}: {} failed with OpenCL error {}", name, error.what(), error.err()));
  }
}

}  // namespace camwarp::opencl
