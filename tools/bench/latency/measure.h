#pragma once

// The cases of the latency benchmark, and what they measure with.

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace camwarp {

struct Options {
  int seconds = 30;
  std::string backend = "cpu";
  bool history = false;
  std::string interpolation = "bilinear";
};

// openpilot's two cameras, with and without live calibration, beside the least that any daemon could do.
void measure_driving(const Options& options);
// A small output at 100 Hz, alone and beside a 4K `area` output of another camera.
void measure_neighbour(const Options& options);
// Six 1080p UYVY cameras at 30 Hz into one normalised stack.
void measure_six(const Options& options);

// A temporary folder that is a bus, and holds rig.yaml.
class Site {
 public:
  explicit Site(std::string_view rig);
  Site(const Site&) = delete;
  ~Site();

  const std::filesystem::path& folder() const { return folder_; }
  // Replaces this process with the camwarpd beside it.
  [[noreturn]] void become_daemon(const std::string& backend) const;

 private:
  std::filesystem::path folder_;
};

int64_t cpu_ns(pid_t process);
// `key` is as in /proc/PID/status.
double status_mb(pid_t process, const std::string& key);

struct Samples {
  static void print_heading(int expected_count);
  double percentile_us(int percent);
  void print(std::string_view name);

  std::vector<int64_t> values_ns;
};

}  // namespace camwarp
