#include "tools/bench/latency/measure.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>

#include "common/clock.h"
#include "common/error.h"
#include "common/files.h"

namespace camwarp {

Site::Site(std::string_view rig) {
  std::string name = std::filesystem::temp_directory_path() / "camwarp-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw_errno("cannot make a temporary folder");
  folder_ = name;
  AtomicFile file(folder_ / "rig.yaml");
  file.append(rig);
  file.commit();
}

Site::~Site() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void Site::become_daemon(const std::string& backend) const {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("camwarpd");
  ::execl(program.c_str(), "camwarpd", "--config", (folder_ / "rig.yaml").c_str(), "--bus", folder_.c_str(),
          "--backend", backend.c_str(), nullptr);
  throw_errno("cannot run " + program);
}

int64_t cpu_ns(pid_t process) {
  clockid_t clock{};
  timespec used{};
  if (::clock_getcpuclockid(process, &clock) == 0) ::clock_gettime(clock, &used);
  return used.tv_sec * kNsPerSecond + used.tv_nsec;
}

double status_mb(pid_t process, const std::string& key) {
  const std::string status = read_file(fmt::format("/proc/{}/status", process), 1 << 16);
  return std::stod(status.substr(status.find(key) + key.size())) * 1024 / 1e6;
}

void Samples::print_heading(int expected_count) {
  fmt::print("{:<36}{:>8}{:>8}{:>8}{:>10}\n", "microseconds", "p50", "p99", "max",
             fmt::format("of {}", expected_count));
}

double Samples::percentile_us(int percent) {
  if (values_ns.empty()) throw std::runtime_error("no tensor came in one of the rows");
  std::ranges::sort(values_ns);
  return static_cast<double>(values_ns[(values_ns.size() * percent - 1) / 100]) / 1000;
}

void Samples::print(std::string_view name) {
  fmt::print("{:<36}{:>8.0f}{:>8.0f}{:>8.0f}{:>10}\n", name, percentile_us(50), percentile_us(99), percentile_us(100),
             values_ns.size());
}

}  // namespace camwarp
