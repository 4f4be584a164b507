#pragma once

#include <benchmark/benchmark.h>

#include <map>
#include <string>
#include <vector>

namespace camwarp::bench {

// Prints each benchmark's median over its repetitions, and then the ratios that matter.
class RatioReporter : public benchmark::ConsoleReporter {
 public:
  RatioReporter() : ConsoleReporter(OO_None) {}

  void ReportRuns(const std::vector<Run>& runs) override;
  void Finalize() override;
  bool failed() const { return failed_; }

 private:
  // The least median among the benchmarks whose whole name matches `pattern`; NaN if none has run.
  double fastest_us(const std::string& pattern) const;
  void print_times();
  void print_cases() const;
  void print_goals() const;
  void print_near_cases() const;

  std::map<std::string, std::vector<double>> times_us_;
  std::map<std::string, benchmark::UserCounters> counters_;
  bool failed_ = false;
};

}  // namespace camwarp::bench
