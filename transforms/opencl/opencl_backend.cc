#include "transforms/opencl/opencl_backend.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "common/error.h"
#include "transforms/opencl/frame_importer.h"
#include "transforms/opencl/result.h"
#include "transforms/opencl/tables.h"
#include "transforms/sampling.h"

namespace camwarp::opencl {
namespace {

// The kernels' arguments, in order.
enum Argument : cl_uint {
  kResult,
  kFirstStamp,
  kStamp,
  kSetup,
  kFirstTable,
  kScratch = kFirstTable + 3,
  kPresent,
  kFirstFrame
};

constexpr size_t kLeastWorkGroup = 32, kUsualWorkGroup = 64, kMostWorkGroup = 256;
constexpr size_t kLeastTunedItems = 8192;
constexpr int kTuningRuns = 4;
constexpr size_t kMaxPlansInFlight = 64;

size_t divided_up(size_t count, size_t divisor) { return (count + divisor - 1) / divisor; }

class OpenClPlan;

// What the backend and its plans share.
struct Session {
  Session(const cl::Device& id, const BackendOptions& options) : device(id, options) {
    started.reserve(kMaxPlansInFlight);
    frames.reserve(kMaxPlansInFlight * kMaxCameras);
  }

  // Turns OpenCL's errors into BackendError and remembers that the device is no longer to be touched.
  template <typename Action>
  auto guarded(const Action& action) {
    if (device.failed) throw BackendError("the OpenCL device has failed");
    try {
      return action();
    } catch (const cl::Error& error) {
      device.failed = true;
      throw BackendError(fmt::format("{} failed with OpenCL error {}", error.what(), error.err()));
    } catch (const BackendError&) {
      device.failed = true;
      throw;
    }
  }

  Device device;
  Queue queue{device};
  FrameImporter importer{device, queue};
  std::vector<OpenClPlan*> started;
  std::vector<cl::Buffer> frames;  // Of the started plans: a kernel does not keep its arguments alive.
  std::atomic<cl_uint> last_stamp = 0;

  std::mutex planning_mutex;
  Queue planning_queue{device};
  std::map<std::pair<Program, std::string>, size_t> tuned_work_groups;  // By kernel.
};

// One launch of a plan. Its work-groups' stamps lie in the result, from word `first_stamp` on.
struct Pass {
  size_t work_groups() const { return std::max<size_t>(divided_up(items, work_group), 1); }

  std::string name;
  size_t items;
  cl::Kernel kernel;
  size_t most_work_group = 0, work_group = 0, first_stamp = 0;
};

// Everything of a plan that lives in the driver.
struct Resources {
  std::vector<Pass> passes;
  cl::Buffer result, scratch;
  std::vector<cl::Buffer> constants;
  std::vector<cl::Buffer> uploads;  // By camera.
};

class OpenClPlan : public Plan {
 public:
  OpenClPlan(Session& session, Tables tables, std::span<const FrameLayout> layouts, const TensorFormat& format)
      : session_(session),
        layouts_(layouts.begin(), layouts.end()),
        format_(format),
        program_(tables.program),
        result_(format, tables.made_rows) {
    for (size_t camera = 0; camera < layouts.size(); ++camera) {
      std::array<Rows, 3>& planes = touched_.emplace_back();
      for (int plane = 0; plane < 3; ++plane) planes[plane] = tables.touched_rows(camera, layouts[camera], plane);
    }
    const auto& [luma, chroma] = tables.setup.grids;
    const size_t narrowed = tables.setup.resize.narrowed_pixels;
    result_bytes_ = divided_up(result_.code_bytes(), sizeof(cl_uint)) * sizeof(cl_uint);
    if (narrowed != 0) add_pass("warp_narrow", narrowed);
    if (is_rgb(format.layout)) {
      add_pass("warp_to_rgb", luma.groups);
    } else {
      add_pass("warp_to_yuv", luma.groups + chroma.groups);
    }

    const cl::Context& context = session.device.context;
    const size_t scratch_bytes = std::max<size_t>(narrowed, 1) * sizeof(cl_uchar4);
    own_->result = cl::Buffer(context, CL_MEM_WRITE_ONLY | CL_MEM_ALLOC_HOST_PTR, result_bytes_);
    own_->scratch = cl::Buffer(context, CL_MEM_READ_WRITE, scratch_bytes);
    own_->uploads.resize(layouts.size());
    bytes_ = result_bytes_ + scratch_bytes;
    set(kResult, own_->result);
    set(kScratch, own_->scratch);
    set_constant(kSetup, std::span(&tables.setup, 1));
    for (size_t i = 0; i < tables.words.size(); ++i) {
      if (tables.words[i].empty()) tables.words[i].push_back(0);  // A buffer may not be empty.
      set_constant(kFirstTable + i, std::span(tables.words[i]));
    }
    for (size_t camera = 0; camera < frame_arguments(layouts.size()); ++camera) set_frame(camera, {});
  }

  ~OpenClPlan() override {
    if (mapped_ != nullptr) std::erase(session_.started, this);
    // Releasing an object may wait for a device that will never answer.
    if (session_.device.failed) (void)own_.release();
  }

  // Chooses the work-groups and launches the kernels once, so that no frame waits for the driver's compiler.
  void prepare() {
    const std::lock_guard lock(session_.planning_mutex);
    set(kStamp, ++session_.last_stamp);
    for (Pass& pass : own_->passes) {
      // The first large plan of each kernel is timed, and its best size serves those after it. A CPU gains nothing.
      if (pass.items >= kLeastTunedItems && pass.most_work_group > kLeastWorkGroup && !session_.device.is_cpu) {
        size_t& best = session_.tuned_work_groups[{program_, pass.name}];
        if (best == 0) best = fastest_work_group(pass);
        pass.work_group = std::min(best, pass.most_work_group);
      }
      set(kPresent, cl_uint{0});
      enqueue(session_.planning_queue, pass);
      session_.planning_queue.wait(Queue::Work::kFirstLaunch);
    }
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
      set(kPresent, present);
      set(kStamp, stamp_ = ++session_.last_stamp);
      Queue& queue = session_.queue;
      for (const Pass& pass : own_->passes) enqueue(queue, pass);
      mapped_ = queue->enqueueMapBuffer(own_->result, CL_FALSE, CL_MAP_READ, 0, result_bytes_, nullptr, queue.watch());
      tensor_ = tensor;
      session_.started.push_back(this);
    });
  }

  // These two are for when the queue has finished.
  void check_stamps() const {
    for (const Pass& pass : own_->passes) {
      const std::span stamps(static_cast<const cl_uint*>(mapped_) + pass.first_stamp, pass.work_groups());
      if (static_cast<size_t>(std::ranges::count(stamps, stamp_)) == stamps.size()) continue;
      throw BackendError("the OpenCL device reported success for a launch that did not run to its end");
    }
  }
  void deliver() {
    result_.copy(mapped_, tensor_);
    session_.queue->enqueueUnmapMemObject(own_->result, std::exchange(mapped_, nullptr));
  }

  size_t bytes() const override { return bytes_; }

 private:
  void add_pass(const char* name, size_t items) {
    Pass pass = {name, items, session_.device.kernel(program_, name, layouts_.size())};
    pass.most_work_group = pass.kernel.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(session_.device.id);
    pass.first_stamp = result_bytes_ / sizeof(cl_uint);
    pass.kernel.setArg(kFirstStamp, static_cast<cl_uint>(pass.first_stamp));
    pass.work_group = std::min(kLeastWorkGroup, pass.most_work_group);
    result_bytes_ += pass.work_groups() * sizeof(cl_uint);  // Room for any size that may be chosen.
    pass.work_group = std::min(kUsualWorkGroup, pass.most_work_group);
    own_->passes.push_back(std::move(pass));
  }

  template <typename T>
  void set(size_t argument, const T& value) {
    for (Pass& pass : own_->passes) pass.kernel.setArg(static_cast<cl_uint>(argument), value);
  }

  template <typename T, size_t kExtent>
  void set_constant(size_t argument, std::span<T, kExtent> values) {
    set(argument, own_->constants.emplace_back(session_.device.context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                               values.size_bytes(), values.data()));
    bytes_ += values.size_bytes();
  }

  // An argument that is never read still has to be a buffer.
  void set_frame(size_t camera, const cl::Buffer& buffer) {
    set(kFirstFrame + camera, buffer() != nullptr ? buffer : own_->constants.back());
  }

  const cl::Buffer& upload(size_t camera, std::span<const uint8_t> frame) {
    const FrameLayout& layout = layouts_[camera];
    cl::Buffer& buffer = own_->uploads[camera];
    if (buffer() == nullptr) buffer = cl::Buffer(session_.device.context, CL_MEM_READ_ONLY, layout.end());
    for (int plane = 0; plane < layout.plane_count(); ++plane) {
      const auto [first, last] = touched_[camera][plane];
      if (first > last) continue;
      const size_t stride = layout.planes[plane].stride, offset = layout.planes[plane].offset + first * stride;
      session_.queue->enqueueWriteBuffer(buffer, CL_FALSE, offset, (last - first) * stride + layout.row_bytes(plane),
                                         &frame[offset], nullptr, session_.queue.watch());
    }
    return buffer;
  }

  static void enqueue(Queue& queue, const Pass& pass) {
    queue->enqueueNDRangeKernel(pass.kernel, cl::NullRange, pass.work_groups() * pass.work_group, pass.work_group,
                                nullptr, queue.watch());
  }

  size_t fastest_work_group(Pass& pass) {
    Queue& queue = session_.planning_queue;
    const size_t frame_bytes = std::ranges::max(layouts_, {}, &FrameLayout::end).end();
    const cl::Buffer frame(session_.device.context, CL_MEM_READ_ONLY, frame_bytes);
    queue->enqueueFillBuffer(frame, cl_uchar{kNoColor}, 0, frame_bytes);
    for (size_t camera = 0; camera < layouts_.size(); ++camera) set_frame(camera, frame);
    set(kPresent, ~cl_uint{0});
    std::pair best(std::chrono::steady_clock::duration::max(), size_t{0});
    const size_t most = std::min(pass.most_work_group, kMostWorkGroup);
    for (pass.work_group = kLeastWorkGroup; pass.work_group <= most; pass.work_group *= 2) {
      for (int run = 0; run < kTuningRuns; ++run) {
        const auto began = std::chrono::steady_clock::now();
        enqueue(queue, pass);
        queue.wait(Queue::Work::kFirstLaunch);
        best = std::min(best, {std::chrono::steady_clock::now() - began, pass.work_group});
      }
    }
    for (size_t camera = 0; camera < layouts_.size(); ++camera) set_frame(camera, {});
    return best.second;
  }

  Session& session_;
  const std::vector<FrameLayout> layouts_;
  const TensorFormat format_;
  const Program program_;
  const Result result_;
  std::vector<std::array<Rows, 3>> touched_;  // By camera and plane.
  std::unique_ptr<Resources> own_ = std::make_unique<Resources>();
  size_t result_bytes_ = 0, bytes_ = 0;

  // From start() to deliver().
  cl_uint stamp_ = 0;
  void* mapped_ = nullptr;
  std::span<uint8_t> tensor_;
};

class OpenClBackend : public Backend {
 public:
  OpenClBackend(std::string name, const cl::Device& id, const BackendOptions& options)
      : name_(std::move(name)),
        session_(std::make_unique<Session>(id, options)),
        description_(session_->device.description() + "; " + session_->importer.description()) {}

  ~OpenClBackend() override {
    if (session_->device.failed) (void)session_.release();  // As in ~OpenClPlan().
  }

  std::string name() const override { return name_; }
  std::string description() const override { return description_; }

  std::unique_ptr<Plan> make_plan(const Reads& reads, std::span<const FrameLayout> layouts,
                                  const TensorFormat& format) override {
    check_plan_inputs(reads, layouts, format);
    Tables tables = std::visit([&](const auto& kind) { return make_tables(kind, layouts, format); }, reads);
    auto plan =
        session_->guarded([&] { return std::make_unique<OpenClPlan>(*session_, std::move(tables), layouts, format); });
    session_->guarded([&] { plan->prepare(); });
    return plan;
  }

  void finish() override {
    Session& session = *session_;
    session.guarded([&] {
      if (session.started.empty()) return;
      session.importer.release_to_host();
      session.queue.wait();
      for (const OpenClPlan* plan : session.started) plan->check_stamps();
      for (OpenClPlan* plan : session.started) plan->deliver();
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
