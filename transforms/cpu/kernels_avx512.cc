#include <immintrin.h>

#include "transforms/cpu/avx512_target.h"

namespace camwarp::cpu {

constexpr Kernels kAvx512Kernels = kernels_for<Avx512>("avx512", kAvx2Strips);

}  // namespace camwarp::cpu
