#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "selfdrive/rig/rig.h"
#include "transforms/backend_check.h"

namespace [[gnu::visibility("default")]] camwarp {

inline constexpr const char* kBackendHelp = "auto, cpu, opencl or reference (default: auto)";

struct OpenedBackend {
  std::unique_ptr<Backend> backend;
  std::string note;  // Why this one.
};

// `name` is one that make_backend() takes, or "auto": the fastest that gives the reference's bytes on this rig, with
// the reasons logged. "auto" forks, so call it before starting threads. `options.threads` is taken from the rig.
OpenedBackend open_backend(const Rig& rig, std::string_view name, BackendOptions options = {});

// Each of the rig's outputs, with its own poses and packed frames.
std::vector<WarpJob> warp_jobs(const Rig& rig);

}  // namespace camwarp
