// Runs the AVX-512 kernel's own source on any CPU, with SIMDe standing in for the instructions.

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "tests/transforms/warp_cases.h"
#include "transforms/cpu/avx512_target.h"
#include "transforms/cpu/cpu_backend.h"

namespace camwarp::cpu {
namespace {

TEST(EmulatedAvx512, MatchesTheReferenceOnRandomJobs) {
  static constexpr Kernels kEmulated = kernels_for<Avx512>("emulated", kPortableStrips);
  expect_random_jobs_match(*make_backend(kEmulated, 1), 150);
}

}  // namespace
}  // namespace camwarp::cpu
