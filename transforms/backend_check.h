#pragma once

#include <span>
#include <string>
#include <vector>

#include "transforms/backend.h"

namespace [[gnu::visibility("default")]] camwarp {

// The daemon's BackendOptions::timeout_ms. A wait with a limit costs more than one without, so whatever predicts the
// daemon's speed waits as it does.
inline constexpr int kDeviceTimeoutMs = 2000;

// One output as it will really run.
struct WarpJob {
  Reads reads;
  std::vector<FrameLayout> layouts;
  TensorFormat format;
};

struct BackendReport {
  std::string name;
  std::string description;
  std::string failure;  // Empty if every byte equalled the reference's.
  double warp_us = 0;   // Median for all jobs together.
};

// Runs `jobs` on noise through `backend` and through the reference, compares the bytes, and times the backend.
BackendReport check_backend(Backend& backend, std::span<const WarpJob> jobs);

// The same for every SIMD target and OpenCL device of this machine; the fastest correct one comes first. OpenCL is
// tried in a child process, since drivers can crash, hang or keep 100 MB, so call this before starting threads.
std::vector<BackendReport> rank_backends(std::span<const WarpJob> jobs, const BackendOptions& options);

}  // namespace camwarp
