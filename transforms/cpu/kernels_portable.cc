// For CPUs with none of the SIMD targets: the same plans, one sample at a time.

#include "transforms/cpu/kernel_loops.h"

namespace camwarp::cpu {
namespace {

struct Portable {
  static constexpr int kOctets = 1;

  template <int kChannels>
  struct Picked {
    uint8_t values[kChannels][kOctet];
  };

  template <int kLoading, int kChannels>
  [[gnu::noinline]] static Picked<kChannels> pick(const BatchArgs& batch) {
    Picked<kChannels> picked;
    constexpr int kPieceBytes = kLoadings[kLoading].piece_bytes;
#pragma GCC unroll 1
    for (int i = 0; i < kOctet; ++i) {
      const int bits = batch.taps->sample[i], place = bits & kPlaceMask;
      const int p = bits >> kPShift & kFractionMask, q = bits >> kQShift ^ 16;
      const int piece = place / kPieceBytes;
      const uint8_t* upper = batch.frame + place % kPieceBytes +
                             (is_stack(kLoading) ? batch.offsets[0] + piece * batch.row_step : batch.offsets[piece]);
      for (int channel = 0; channel < kChannels; ++channel, upper += batch.gap) {
        const uint8_t* lower = upper + batch.row_step;
        const int sum = (32 - q) * ((32 - p) * upper[0] + p * upper[batch.step]) +
                        q * ((32 - p) * lower[0] + p * lower[batch.step]);
        picked.values[channel][i] = static_cast<uint8_t>((sum + 512) >> 10);
      }
    }
    return picked;
  }

  template <int kChannels>
  static void finish(const Picked<kChannels>& picked, const BatchArgs& batch) {
    for (int c = 0; c < kChannels; ++c) std::memcpy(batch.out[c] + *batch.destinations, picked.values[c], kOctet);
  }
};

}  // namespace

constexpr Kernels kPortableKernels = kernels_for<Portable>("portable", kPortableStrips);

}  // namespace camwarp::cpu
