#include "tools/bench/warp/ratio_reporter.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <regex>
#include <utility>

#include "tests/transforms/named_cases.h"

namespace camwarp::bench {
namespace {

// The time of the fastest benchmark that matches `over`, divided by that of `under`.
struct Ratio {
  const char *title, *over, *under;
};

constexpr Ratio kRatios[] = {
    {"driving, times the floor", "driving/cpu", "driving/floor"},
    {"driving, a new pose each frame, times as fast as warpPerspective", "driving/opencv_warp_perspective.*",
     "driving/cpu_new_pose"},
    {"undistort, times the floor", "undistort/cpu", "undistort/floor"},
    {"surround, times the floor", "surround/cpu", "surround/floor"},
    {"detector, times the floor", "detector/cpu", "detector/floor"},
    {"area_4k, times as fast as libyuv", "area_4k/libyuv", "area_4k/cpu"},
    {"area_1080p, times as fast as libyuv", "area_1080p/libyuv", "area_1080p/cpu"},
    {"opencv_linear, times as fast as cv::resize", "opencv_linear/opencv_resize", "opencv_linear/cpu"},
    {"detector_uyvy, times as fast as the fastest peer", "detector_uyvy/(opencv|libyuv).*", "detector_uyvy/cpu"},
    {"undistort on two threads, times as fast as on one", "undistort/cpu", "undistort/cpu_2_threads"},
    {"driving on OpenCL, times as fast as a launch for each plane", "driving/opencl_per_plane", "driving/opencl"},
};

std::string cell(double value, int decimals = 2) {
  return std::isnan(value) ? "-" : fmt::format("{:.{}f}", value, decimals);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Google Benchmark renamed it in 1.8.
const std::string& error_of(const auto& run) {
  if constexpr (requires { run.skip_message; }) {
    return run.skip_message;
  } else {
    return run.error_message;
  }
}

}  // namespace

void RatioReporter::ReportRuns(const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    if (!error_of(run).empty()) {
      failed_ = true;
      fmt::print(stderr, "{}: {}\n", run.run_name.function_name, error_of(run));
    } else if (run.run_type == Run::RT_Iteration) {
      times_us_[run.run_name.function_name].push_back(run.GetAdjustedRealTime());
      counters_[run.run_name.function_name] = run.counters;
    }
  }
}

double RatioReporter::fastest_us(const std::string& pattern) const {
  const std::regex wanted(pattern);
  double fastest = NAN;
  for (const auto& [name, times] : times_us_) {
    if (std::regex_match(name, wanted)) fastest = std::fmin(fastest, median(times));
  }
  return fastest;
}

void RatioReporter::Finalize() {
  print_times();
  print_cases();
  print_goals();
  print_near_cases();
}

void RatioReporter::print_times() {
  size_t width = 0;
  for (const auto& [name, times] : times_us_) width = std::max(width, name.size());
  fmt::print("\n{:<{}}{:>11}{:>10}{:>10}{:>11}{:>10}{:>15}\n", "benchmark", width, "median us", "min us", "p99 us",
             "ns/sample", "plan MB", "plan B/sample");
  for (const auto& [name, times] : times_us_) {
    benchmark::UserCounters& counters = counters_[name];
    const double samples = counters["samples"], plan_bytes = counters["plan_bytes"];
    fmt::print("{:<{}}{:>11.0f}{:>10.0f}{:>10.0f}{:>11.2f}", name, width, median(times), counters["min_us"].value,
               counters["p99_us"].value, 1e3 * median(times) / samples);
    if (plan_bytes > 0) fmt::print("{:>10.1f}{:>15.1f}", plan_bytes / 1e6, plan_bytes / samples);
    fmt::print("\n");
  }
}

void RatioReporter::print_cases() const {
  constexpr std::string_view kRow = "{:<16}{:>7}{:>11}{:>12}{:>12}{:>10}{:>12}{:>13}{:>11}{:>15}\n";
  bool has_heading = false;
  for (const NamedCase& work : named_cases()) {
    const auto us = [&](const char* method) { return fastest_us(work.name + "/" + method); };
    if (std::isnan(us("cpu"))) continue;
    if (!std::exchange(has_heading, true)) {
      fmt::print("\n");
      fmt::print(kRow, "case", "cpu us", "cpu/floor", "OpenCV/cpu", "libyuv/cpu", "plan/cpu", "avx2/floor",
                 "OpenCV/avx2", "opencl us", "OpenCV/opencl");
    }
    fmt::print(kRow, work.name, cell(us("cpu"), 0), cell(us("cpu") / us("floor")), cell(us("opencv.*") / us("cpu")),
               cell(us("libyuv.*") / us("cpu")), cell(us("plan") / us("cpu")), cell(us("cpu_avx2") / us("floor")),
               cell(us("opencv.*") / us("cpu_avx2")), cell(us("opencl"), 0), cell(us("opencv.*") / us("opencl")));
  }
}

void RatioReporter::print_goals() const {
  const auto print = [](std::string_view title, double ratio) {
    if (!std::isnan(ratio)) fmt::print("{:<68}{:>8.2f}\n", title, ratio);
  };
  fmt::print("\n");
  for (const auto& [title, over, under] : kRatios) print(title, fastest_us(over) / fastest_us(under));
  std::vector<double> speeds;
  for (const std::string name : {"driving", "detector", "undistort", "surround"}) {
    speeds.push_back(fastest_us(name + "/opencv.*") / fastest_us(name + "/opencl"));
  }
  if (std::ranges::none_of(speeds, [](double speed) { return std::isnan(speed); })) {
    print("OpenCL, the worst of the four warps, times as fast as OpenCV", std::ranges::min(speeds));
  }
}

void RatioReporter::print_near_cases() const {
  for (const NamedCase& work : named_cases()) {
    for (const std::string method : {"/cpu", "/cpu_new_pose"}) {
      std::vector<double> floors;
      for (const auto& [name, times] : times_us_) {
        if (!name.starts_with("near/" + work.name + "/") || !name.ends_with(method)) continue;
        const double floor_us = fastest_us(name.substr(0, name.rfind('/')) + "/floor");
        if (!std::isnan(floor_us)) floors.push_back(median(times) / floor_us);
      }
      if (floors.empty()) continue;
      fmt::print("{} rigs near {:<22} times the floor: best {:.2f}, median {:.2f}, worst {:.2f}\n", floors.size(),
                 work.name + method, std::ranges::min(floors), median(floors), std::ranges::max(floors));
    }
  }
}

}  // namespace camwarp::bench
