#include "tools/bench/warp/ratio_reporter.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace camwarp::bench {
namespace {

struct Comparison {
  const char *ours, *peer, *floor;
};

constexpr Comparison kComparisons[] = {
    {"driving/cpu", "driving/opencv_*", "driving/floor"},
    {"driving/cpu_avx2", "driving/opencv_*", "driving/floor"},
    {"driving/cpu_new_pose", "driving/opencv_warp_perspective*", ""},
    {"driving/opencl", "driving/opencl_per_plane", ""},
    {"driving/opencl", "driving/opencv_*", ""},
    {"detector/cpu", "detector/opencv_*", "detector/floor"},
    {"undistort/cpu", "undistort/opencv_*", "undistort/floor"},
    {"undistort/cpu_2_threads", "undistort/cpu", ""},
    {"surround/cpu", "surround/opencv_*", "surround/floor"},
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

void RatioReporter::ReportRuns(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    if (run.error_occurred) {
      failed_ = true;
      fmt::print(stderr, "{}: {}\n", run.run_name.function_name, run.error_message);
    } else if (run.run_type == Run::RT_Iteration) {
      times_us_[run.run_name.function_name].push_back(run.GetAdjustedRealTime());
      counters_[run.run_name.function_name] = run.counters;
    }
  }
}

double RatioReporter::fastest_us(const std::string& pattern) const {
  double fastest = NAN;
  for (const auto& [name, times] : times_us_) {
    if (pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern) {
      fastest = std::fmin(fastest, median(times));
    }
  }
  return fastest;
}

void RatioReporter::Finalize() {
  fmt::print("\n{:<44}{:>10}{:>10}{:>10}{:>11}{:>10}{:>15}\n", "benchmark", "median us", "p99 us", "max us",
             "ns/sample", "plan MB", "plan B/sample");
  for (const auto& [name, times] : times_us_) {
    benchmark::UserCounters& counters = counters_[name];
    const double samples = counters["samples"], plan_bytes = counters["plan_bytes"];
    fmt::print("{:<44}{:>10.0f}{:>10.0f}{:>10.0f}{:>11.2f}", name, median(times), counters["p99_us"].value,
               counters["max_us"].value, 1e3 * median(times) / samples);
    if (plan_bytes > 0) fmt::print("{:>10.1f}{:>15.1f}", plan_bytes / 1e6, plan_bytes / samples);
    fmt::print("\n");
  }
  fmt::print("\n{:<26}{:<36}{:>16}{:>16}\n", "camwarp", "against the fastest of", "times as fast", "times the floor");
  for (const auto& [ours, peer, floor] : kComparisons) {
    const double speed = fastest_us(peer) / fastest_us(ours), floors = fastest_us(ours) / fastest_us(floor);
    if (std::isnan(speed)) continue;
    fmt::print("{:<26}{:<36}{:>16.2f}{:>16}\n", ours, peer, speed,
               std::isnan(floors) ? "" : fmt::format("{:.2f}", floors));
  }
}

}  // namespace camwarp::bench
