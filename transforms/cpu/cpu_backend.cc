#include "transforms/cpu/cpu_backend.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "common/error.h"
#include "transforms/cpu/plans.h"
#include "transforms/sampling.h"

namespace camwarp::cpu {
namespace {

class CpuBackend : public Backend {
 public:
  CpuBackend(const Kernels& kernels, int threads) : kernels_(kernels), pool_(threads) {}

  std::string name() const override { return fmt::format("cpu:{}", kernels_.name); }
  std::string description() const override {
    return fmt::format("{} kernels on {} thread{}", kernels_.name, pool_.threads(), pool_.threads() == 1 ? "" : "s");
  }

  std::unique_ptr<Plan> make_plan(const Reads& reads, std::span<const FrameLayout> layouts,
                                  const TensorFormat& format) override {
    check_plan_inputs(reads, layouts, format);
    return std::visit([&](const auto& kind) { return plan_for(kind, {kernels_, pool_, layouts, format}); }, reads);
  }

  std::unique_ptr<Plan> make_plan(const PerspectiveMap& map, const FrameLayout& layout, const TensorFormat& format) {
    return plan_for(map, {kernels_, pool_, {&layout, 1}, format});
  }

 private:
  const Kernels& kernels_;
  WorkerPool pool_;
};

}  // namespace

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> targets;
#if defined(__x86_64__)
  unsigned features = 0, unused = 0;  // __builtin_cpu_supports() does not know F16C in older Clangs.
  const bool has_f16c = __get_cpuid(1, &unused, &unused, &features, &unused) != 0 && (features & bit_F16C) != 0;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c) {
    if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl")) {
      targets.push_back(&kAvx512Kernels);
    }
    targets.push_back(&kAvx2Kernels);
  }
#elif defined(__aarch64__)
  targets.push_back(&kNeonKernels);
#endif
  targets.push_back(&kPortableKernels);
  return targets;
}

std::unique_ptr<Backend> make_backend(const Kernels& kernels, int threads) {
  return std::make_unique<CpuBackend>(kernels, threads);
}

std::unique_ptr<Plan> plan_if_cpu(Backend& backend, const PerspectiveMap& map, const FrameLayout& layout,
                                  const TensorFormat& format) {
  auto* cpu = dynamic_cast<CpuBackend*>(&backend);
  return cpu != nullptr ? cpu->make_plan(map, layout, format) : nullptr;
}

}  // namespace camwarp::cpu
