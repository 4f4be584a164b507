#include <immintrin.h>

#include "transforms/cpu/avx512_target.h"

namespace camwarp::cpu {
namespace {

void rows_to_rgb_as_avx2(const RgbFromYuv& gains, bool bgr, size_t count, uint8_t* y, uint8_t* u, uint8_t* v) {
  kAvx2Kernels.to_rgb(gains, bgr, count, y, u, v);
}

}  // namespace

constexpr Kernels kAvx512Kernels = kernels_for<Avx512>("avx512", rows_to_rgb_as_avx2);

}  // namespace camwarp::cpu
