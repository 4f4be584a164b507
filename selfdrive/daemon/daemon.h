#pragma once

#include <filesystem>
#include <string>

namespace camwarp {

struct DaemonOptions {
  std::filesystem::path config;
  std::filesystem::path bus;
  std::string backend = "auto";
  std::filesystem::path state_dir;  // Where calibrations are saved; nowhere if empty.
  std::filesystem::path cache_dir;  // Where compiled OpenCL programs are kept; nowhere if empty.
};

// Runs until SIGTERM or SIGINT. Call it before starting any thread. Throws InputError for a bad rig, bus or backend.
void run_daemon(const DaemonOptions& options);

}  // namespace camwarp
