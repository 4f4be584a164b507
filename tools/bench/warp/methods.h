#pragma once

#include "tools/bench/warp/workbench.h"

namespace camwarp::bench {

// Waiting with a limit costs what it costs the daemon, and this one no busy machine reaches.
inline constexpr int kTimeoutMs = 60'000;

// `plan_bytes` receives the size of the plans.
Method camwarp_method(const NamedCase& work, const std::string& backend, int threads, size_t& plan_bytes);
// Makes the reads and the plan anew each time, for a slightly different pose of the `driving` cameras, and warps.
Method new_pose_method(const NamedCase& work);
// Only makes the reads and the plan.
Method planning_method(const NamedCase& work);
// Reads a byte from each source cache line that the outputs need, and writes the outputs. Computes nothing.
Method floor_method(const NamedCase& work);

// The same case with other sizes, strides, angles, borders, layouts and formats.
NamedCase case_near(NamedCase work, unsigned seed);

// Output chroma sample to camera chroma sample, for centred siting.
Mat3 chroma_matrix(const Mat3& camera_from_output);

}  // namespace camwarp::bench
