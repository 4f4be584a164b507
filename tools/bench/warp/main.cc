// Times each case beside its peers and its floor, on one thread and cold frames. docs/performance.md has the method.

#include <algorithm>
#include <cstdlib>

#include "tools/bench/warp/methods.h"
#include "tools/bench/warp/ratio_reporter.h"

namespace camwarp::bench {
namespace {

constexpr unsigned kNearCases = 5;

void add_backend(Suite& suite, const std::string& name, const std::string& backend, int threads = 1) {
  suite.add(name, Check::kSameBytes,
            [=](const NamedCase& work, size_t& bytes) { return camwarp_method(work, backend, threads, bytes); });
}

void add_method(Suite& suite, const std::string& name, Check check, Method (*make)(const NamedCase&)) {
  suite.add(name, check, [make](const NamedCase& work, size_t&) { return make(work); });
}

void add_cpu_and_floor(Suite& suite, bool with_new_poses) {
  add_backend(suite, "cpu", "cpu");
  add_method(suite, "floor", Check::kNothing, floor_method);
  if (with_new_poses) add_method(suite, "cpu_new_pose", Check::kSameBytes, new_pose_method);
}

void register_benchmarks() {
  const std::vector<std::string> targets = cpu_backend_names();
  const bool has_avx512 = targets.front() == "cpu:avx512", has_opencl = !opencl_backend_names().empty();
  for (const NamedCase& work : named_cases()) {
    Suite suite(work);
    add_cpu_and_floor(suite, work.name == "driving");
    if (has_avx512) add_backend(suite, "cpu_avx2", "cpu:avx2");
    if (has_opencl) add_backend(suite, "opencl", "opencl");
    if (work.name == "undistort") add_backend(suite, "cpu_2_threads", "cpu", 2);
    if (work.outputs[0].view.type == ViewType::kResize) add_method(suite, "plan", Check::kNothing, planning_method);
    for (const auto add_methods : Peer::all()) add_methods(suite);

    for (unsigned seed = 0; seed < kNearCases; ++seed) {
      Suite near(case_near(work, seed));
      add_cpu_and_floor(near, work.name == "driving");
    }
  }
  for (const auto& [cameras, height] :
       {std::pair(1, 720), {1, 1080}, {1, 2160}, {2, 1080}, {4, 1080}, {8, 1080}, {8, 2160}}) {
    Suite growth(growth_case(cameras, {height * 16 / 9, height}));
    add_backend(growth, "cpu", "cpu");
  }
}

}  // namespace
}  // namespace camwarp::bench

int main(int argc, char** argv) {
  ::setenv("POCL_MAX_PTHREAD_COUNT", "1", 0);
  ::setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors", 0);  // The loader that comes with conda's OpenCV looks elsewhere.
  // Interleaved repetitions spread the machine's moods evenly over the methods. The user's flags come later and win.
  std::string defaults[] = {"--benchmark_repetitions=9", "--benchmark_min_time=0.05",
                            "--benchmark_enable_random_interleaving=true", "--benchmark_filter=-^(near|growth)/"};
  std::vector<char*> arguments = {argv[0]};
  for (std::string& flag : defaults) arguments.push_back(flag.data());
  arguments.insert(arguments.end(), argv + 1, argv + argc);
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  benchmark::AddCustomContext("cpu", camwarp::cpu_backend_names().front());
  camwarp::bench::register_benchmarks();
  camwarp::bench::RatioReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  benchmark::ClearRegisteredBenchmarks();
  return reporter.failed() ? 1 : 0;
}
