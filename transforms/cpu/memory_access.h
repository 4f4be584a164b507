#pragma once

// For the files that are compiled once for each target. See kernel_loops.h.

#include <cstring>

namespace camwarp::cpu {
namespace {

template <typename T>
inline T load(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <typename T>
inline void store(void* address, T value) {
  std::memcpy(address, &value, sizeof(T));
}

template <int... kLanes, typename Vector>
inline Vector shuffled(Vector a, Vector b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kLanes...);
#else
  return __builtin_shuffle(a, b, Vector{kLanes...});
#endif
}

// Into L2, which can wait for several times as many lines from memory as L1 can.
inline void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

}  // namespace
}  // namespace camwarp::cpu
