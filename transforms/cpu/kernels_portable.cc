// For CPUs with none of the SIMD targets: the same plans, one sample at a time.

#include "transforms/cpu/kernel_loops.h"

namespace camwarp::cpu {
namespace {

struct Portable {
  static constexpr int kGroups = 1;

  template <int kWindows, bool kInterleaved>
  static void sample(const RunArgs& run) {
    constexpr int kStep = kInterleaved ? 2 : 1;
    for (int i = 0; i < kGroupSamples; ++i) {
      const int bits = run.taps->sample[i], p = bits >> 6 & 31, q = bits >> 11 ^ 16;
      const uint32_t offset = kWindows == kGathered ? run.offsets[i]
                              : kWindows == kWide   ? run.offsets[0] + (bits & 31)
                                                    : run.offsets[bits >> 4 & 3] + (bits & 15);
      for (int channel = 0; channel < kStep; ++channel) {
        const uint8_t *upper = run.frame + offset + channel, *lower = upper + run.row_step;
        const int sum =
            (32 - q) * ((32 - p) * upper[0] + p * upper[kStep]) + q * ((32 - p) * lower[0] + p * lower[kStep]);
        (channel == 0 ? run.out : run.second_out)[*run.destinations + i] = static_cast<uint8_t>((sum + 512) >> 10);
      }
    }
  }
};

}  // namespace

constexpr Kernels kPortableKernels = kernels_for<Portable>("portable");

}  // namespace camwarp::cpu
