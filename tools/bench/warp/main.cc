// Times each case beside its peers and its floor, on one thread and cold frames. docs/performance.md has the method.

#include <fmt/core.h>
#include <sys/mman.h>

#include <chrono>
#include <cmath>
#include <cstring>

#include "common/mapping.h"
#include "tools/bench/warp/cases.h"
#include "tools/bench/warp/ratio_reporter.h"

namespace camwarp::bench {
namespace {

// A warp touches about a fifth of its frames, so this is several times any last-level cache.
const Mapping& frame_memory() {
  static const Mapping memory = [] {
    size_t bytes = size_t{768} << 20;
    for (const auto& cache : benchmark::CPUInfo::Get().caches) bytes = std::max(bytes, size_t{12} * cache.size);
    Mapping pages(bytes);
    ::madvise(pages.data(), pages.size(), MADV_NOHUGEPAGE);  // Camera buffers come in small pages.
    std::memset(pages.data(), 100, pages.size());
    return pages;
  }();
  return memory;
}

// A case with its sets of frames. All methods take the next set in turn, so none finds frames that another has warmed.
class Workbench {
 public:
  explicit Workbench(Case the_work) : work(std::move(the_work)) {
    const size_t distance = work.frame_distance();
    for (size_t frame = 0; frame < frame_memory().size() / distance / work.frames() * work.frames(); ++frame) {
      frames_.push_back({frame_memory().bytes().subspan(frame * distance, distance), new_buffer_id()});
    }
    for (const Output& output : work.outputs) tensors_.emplace_back(output.format.frame_bytes());
  }

  void run(const Method& method) {
    next_ = (next_ + work.frames()) % frames_.size();
    method(std::span(frames_).subspan(next_, work.frames()), tensors_);
  }

  // Lets a method import every buffer before it is timed.
  void run_on_every_set(const Method& method) {
    for (size_t set = 0; set < frames_.size() / work.frames(); ++set) run(method);
  }

  // Whether `method` does the same work: on smooth frames its result is the reference's but for rounding.
  bool agrees_with_reference(const Method& method) {
    const size_t stride = work.layout.planes[0].stride;
    for (size_t i = 0; i < work.frames() * work.frame_distance(); ++i) {
      const size_t phase = (i % stride / 4 + i / stride / 3 +
                            i % 2 * (i % work.frame_distance() >= work.layout.planes[1].offset ? 30 : 0)) %
                           160;
      frame_memory().data()[i] = static_cast<uint8_t>(88 + std::min(phase, 160 - phase));
    }
    const auto frames = std::span(frames_).first(work.frames());
    size_t unused = 0;
    Tensors wanted;
    for (const Mapping& tensor : tensors_) wanted.emplace_back(tensor.size());
    camwarp_method(work, "reference", 1, unused)(frames, wanted);
    for (const Mapping& tensor : tensors_) std::ranges::fill(tensor.bytes(), 0);
    method(frames, tensors_);
    for (size_t i = 0; i < wanted.size(); ++i) {
      const bool floats = work.outputs[i].format.dtype == DType::kFloat32;
      if (floats ? mean_error<float>(wanted[i], tensors_[i]) > 0.02 : mean_error<uint8_t>(wanted[i], tensors_[i]) > 0.5)
        return false;
    }
    return true;
  }

  double samples() const {
    size_t count = 0;
    for (const Output& output : work.outputs) count += output.format.frame_bytes() / element_bytes(output.format.dtype);
    return static_cast<double>(count);
  }

  const Case work;

 private:
  template <typename T>
  static double mean_error(const Mapping& a, const Mapping& b) {
    const size_t count = a.size() / sizeof(T);
    double sum = 0;
    for (size_t i = 0; i < count; ++i)
      sum += std::abs(reinterpret_cast<const T*>(a.data())[i] - reinterpret_cast<const T*>(b.data())[i]);
    return sum / static_cast<double>(count);
  }

  std::vector<FrameBuffer> frames_;
  Tensors tensors_;
  size_t next_ = 0;
};

// Registers the methods of one case. Nothing is built until a benchmark that needs it runs.
class Suite {
 public:
  using Maker = std::function<Method(const Case&, size_t& plan_bytes)>;

  Suite(std::string name, std::function<Case()> make_case) : name_(std::move(name)), make_case_(std::move(make_case)) {}

  void add(const std::string& method_name, const Maker& make) {
    auto body = [make, method_name, make_case = make_case_, bench = bench_, method = Method(), plan_bytes = size_t{0},
                 times_us = std::vector<double>()](benchmark::State& state) mutable {
      if (!*bench) bench->emplace(make_case());
      Workbench& workbench = **bench;
      if (!method) {
        const Method candidate = make(workbench.work, plan_bytes);
        if (method_name != "floor" && !workbench.agrees_with_reference(candidate)) {
          return state.SkipWithError("its result is not the reference's");
        }
        workbench.run_on_every_set(method = candidate);
      }
      for ([[maybe_unused]] auto iteration : state) {
        const auto began = std::chrono::steady_clock::now();
        workbench.run(method);
        times_us.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count());
      }
      std::ranges::sort(times_us);
      state.counters = {{"samples", workbench.samples()},
                        {"plan_bytes", static_cast<double>(plan_bytes)},
                        {"p99_us", times_us[times_us.size() * 99 / 100]},
                        {"max_us", times_us.back()}};
    };
    benchmark::RegisterBenchmark((name_ + "/" + method_name).c_str(), std::move(body))
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  }

  void add_backend(const std::string& method_name, const std::string& backend, int threads = 1) {
    add(method_name, [=](const Case& work, size_t& bytes) { return camwarp_method(work, backend, threads, bytes); });
  }

  template <typename... Options>
  void add_method(const std::string& method_name, Method (*make)(const Case&, Options...), Options... options) {
    add(method_name, [=](const Case& work, size_t&) { return make(work, options...); });
  }

  void add_ours_and_floor() {
    add_backend("cpu", "cpu");
    if (!opencl_backend_names().empty()) add_backend("opencl", "opencl");
    add_method("floor", floor_method);
  }

  void add_remaps() {
    add_method("opencv_remap_fixed", opencv_remap, true, false);
    add_method("opencv_remap_fixed_split", opencv_remap, true, true);
    add_method("opencv_remap_float", opencv_remap, false, false);
    add_method("opencv_remap_float_split", opencv_remap, false, true);
  }

 private:
  std::string name_;
  std::function<Case()> make_case_;
  std::shared_ptr<std::optional<Workbench>> bench_ = std::make_shared<std::optional<Workbench>>();
};

void register_benchmarks() {
  Suite driving("driving", driving_case);
  driving.add_ours_and_floor();
  driving.add_remaps();
  if (std::ranges::count(cpu_backend_names(), "cpu:avx2") != 0) driving.add_backend("cpu_avx2", "cpu:avx2");
  driving.add_method("cpu_new_pose", new_pose_method);
  driving.add_method("opencv_warp_perspective", opencv_warp_perspective, false);
  driving.add_method("opencv_warp_perspective_split", opencv_warp_perspective, true);
  if (!opencl_backend_names().empty()) driving.add_method("opencl_per_plane", opencl_per_plane);

  Suite detector("detector", detector_case);
  detector.add_ours_and_floor();
  detector.add_method("opencv_convert_first", opencv_letterbox, false);
  detector.add_method("opencv_resize_first", opencv_letterbox, true);

  Suite undistort("undistort", undistort_case);
  undistort.add_ours_and_floor();
  undistort.add_remaps();
  undistort.add_backend("cpu_2_threads", "cpu", 2);

  Suite surround("surround", surround_case);
  surround.add_ours_and_floor();
  surround.add_remaps();

  for (const auto& [cameras, height] :
       {std::pair(1, 720), {1, 1080}, {1, 2160}, {2, 1080}, {4, 1080}, {8, 1080}, {8, 2160}}) {
    const Size size{height * 16 / 9, height};
    Suite(fmt::format("growth/{}x{}p", cameras, height), [size, count = cameras] {
      return growth_case(count, size);
    }).add_backend("cpu", "cpu");
  }
}

}  // namespace
}  // namespace camwarp::bench

int main(int argc, char** argv) {
  ::setenv("POCL_MAX_PTHREAD_COUNT", "1", 0);
  ::setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors", 0);  // The loader that comes with conda's OpenCV looks elsewhere.
  // Interleaved repetitions spread the machine's moods evenly over the methods. The user's flags come later and win.
  std::string defaults[] = {"--benchmark_repetitions=9", "--benchmark_min_time=0.05",
                            "--benchmark_enable_random_interleaving=true"};
  std::vector<char*> arguments = {argv[0]};
  for (std::string& flag : defaults) arguments.push_back(flag.data());
  arguments.insert(arguments.end(), argv + 1, argv + argc);
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  benchmark::AddCustomContext("OpenCV", camwarp::bench::prepare_opencv());
  benchmark::AddCustomContext("cpu", camwarp::cpu_backend_names().front());
  camwarp::bench::register_benchmarks();
  camwarp::bench::RatioReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  benchmark::ClearRegisteredBenchmarks();
  return reporter.failed() ? 1 : 0;
}
