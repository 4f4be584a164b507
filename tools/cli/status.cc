#include "msgs/status.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <numbers>

#include "common/clock.h"
#include "common/error.h"
#include "common/flags.h"
#include "common/json.h"
#include "common/stop_signal.h"
#include "tools/cli/command.h"

namespace camwarp {
namespace {

using Row = std::vector<std::string>;

double ms(int64_t ns) { return static_cast<double>(ns) / 1e6; }
std::string age_text(int64_t ns) { return ns < 0 ? "-" : fmt::format("{:.0f}", ms(ns)); }

std::array<double, 3> degrees(std::array<double, 3> angles_rad) {
  for (double& angle : angles_rad) angle *= 180 / std::numbers::pi;
  return angles_rad;
}

// A peer's text must not be able to drive the terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return text;
}

std::string table(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size() + 2);
  }
  std::string text = "\n";
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += printable(row[i]);
      text.append(std::max(widths[i], row[i].size()) - row[i].size(), ' ');
    }
    text += '\n';
  }
  return text;
}

std::string counts_text(const std::vector<Count>& counts) {
  std::string text;
  for (const auto& [reason, count] : counts) {
    if (count > 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, reason);
  }
  return text.empty() ? "none" : text;
}

std::string calibration_text(const CameraStatus& camera) {
  if (camera.calibration.id == 0) return camera.calibration_state;
  const auto [roll, pitch, yaw] = degrees(camera.calibration.rpy_rad);
  return fmt::format("{} ({:.2f}, {:.2f}, {:.2f})", camera.calibration_state, roll, pitch, yaw);
}

std::string status_text(const Status& status) {
  std::string text = printable(fmt::format("camwarpd {} is {}: pid {}, up {} s, backend {}", status.version,
                                           status.healthy() ? "healthy" : "UNHEALTHY", status.pid,
                                           status.uptime_ns / kNsPerSecond, status.backend));
  text += status.backend_note.empty() ? "\n" : fmt::format(" ({})\n", printable(status.backend_note));

  std::vector<Row> cameras = {
      {"CAMERA", "STATE", "SIZE", "FRAMES", "HZ", "AGE MS", "LAG MS", "SKEW MS", "RESTARTS", "CALIBRATION", "DROPS"}};
  for (const CameraStatus& camera : status.cameras) {
    cameras.push_back({camera.name, camera.state, fmt::format("{}x{}", camera.width, camera.height),
                       std::to_string(camera.frames), fmt::format("{:.1f}", camera.rate_hz), age_text(camera.age_ns),
                       fmt::format("{:.0f}", ms(camera.lag_ns)), fmt::format("{:.1f}", ms(camera.skew_ns)),
                       std::to_string(camera.restarts), calibration_text(camera), counts_text(camera.drops)});
  }
  std::vector<Row> outputs = {{"OUTPUT", "TENSORS", "HZ", "AGE MS", "LATENCY MS: P50", "P99", "MAX"}};
  for (const OutputStatus& output : status.outputs) {
    outputs.push_back({output.name, std::to_string(output.tensors), fmt::format("{:.1f}", output.rate_hz),
                       age_text(output.age_ns), fmt::format("{:.2f}", ms(output.latency_p50_ns)),
                       fmt::format("{:.2f}", ms(output.latency_p99_ns)),
                       fmt::format("{:.2f}", ms(output.latency_max_ns))});
  }

  std::string notes;
  const auto note = [&](std::string_view label, const std::string& what) {
    if (!what.empty()) notes += printable(fmt::format("{}: {}", label, what)) + '\n';
  };
  for (const std::string& problem : status.problems) note("problem", problem);
  for (const CameraStatus& camera : status.cameras) note("problem with camera " + camera.name, camera.problem);
  for (const OutputStatus& output : status.outputs) note("problem with output " + output.name, output.problem);
  for (const std::string& warning : status.warnings) note("warning", warning);
  for (const CameraStatus& camera : status.cameras) {
    if (const std::string ids = counts_text(camera.frame_ids); ids != "none") note("frame ids of " + camera.name, ids);
  }
  if (const std::string rejected = counts_text(status.rejected); rejected != "none") note("rejected", rejected);
  return text + table(cameras) + table(outputs) + (notes.empty() ? "" : '\n' + notes);
}

Json counts_json(const std::vector<Count>& counts) {
  Json json = Json::object();
  for (const auto& [reason, count] : counts) json[reason] = count;
  return json;
}

Json problem_json(const std::string& problem) { return problem.empty() ? Json() : Json(problem); }
Json age_json(int64_t ns) { return ns < 0 ? Json() : Json(ms(ns)); }

Json camera_json(const CameraStatus& camera) {
  const Calibration& calibration = camera.calibration;
  return {{"name", camera.name},
          {"state", camera.state},
          {"problem", problem_json(camera.problem)},
          {"size", {camera.width, camera.height}},
          {"frames", camera.frames},
          {"restarts", camera.restarts},
          {"rate_hz", camera.rate_hz},
          {"age_ms", age_json(camera.age_ns)},
          {"lag_ms", ms(camera.lag_ns)},
          {"skew_ms", ms(camera.skew_ns)},
          {"drops", counts_json(camera.drops)},
          {"frame_ids", counts_json(camera.frame_ids)},
          {"calibration",
           {{"state", camera.calibration_state},
            {"id", calibration.id},
            {"rpy_deg", calibration.id != 0 ? Json(degrees(calibration.rpy_rad)) : Json()},
            {"position_m", calibration.position_m ? Json(*calibration.position_m) : Json()}}}};
}

Json output_json(const OutputStatus& output) {
  return {
      {"name", output.name},
      {"problem", problem_json(output.problem)},
      {"tensors", output.tensors},
      {"rate_hz", output.rate_hz},
      {"age_ms", age_json(output.age_ns)},
      {"latency_ms",
       {{"p50", ms(output.latency_p50_ns)}, {"p99", ms(output.latency_p99_ns)}, {"max", ms(output.latency_max_ns)}}}};
}

std::string status_json(const Status& status) {
  Json json = {{"healthy", status.healthy()},
               {"daemon", "running"},
               {"version", status.version},
               {"pid", status.pid},
               {"uptime_s", ms(status.uptime_ns) / 1e3},
               {"backend", status.backend},
               {"backend_note", status.backend_note},
               {"problems", status.problems},
               {"warnings", status.warnings},
               {"rejected", counts_json(status.rejected)},
               {"cameras", Json::array()},
               {"outputs", Json::array()}};
  for (const CameraStatus& camera : status.cameras) json["cameras"].push_back(camera_json(camera));
  for (const OutputStatus& output : status.outputs) json["outputs"].push_back(output_json(output));
  return json_text(json) + '\n';
}

std::string silence_report(const Bus& bus, bool as_json) {
  const bool present = bus.has_daemon();
  const std::string problem =
      fmt::format(fmt::runtime(present ? "the daemon on {} does not answer: it is frozen, or still starting"
                                       : "no daemon is running on {}"),
                  bus.directory().string());
  if (!as_json) return problem + '\n';
  return json_text(
             {{"healthy", false}, {"daemon", present ? "silent" : "absent"}, {"problems", Json::array({problem})}}) +
         '\n';
}

// The next status that is fresh. Null if none comes in time; for a daemon that is absent, that time is `absence_ns`.
const Status* next_status(const Bus& bus, StatusSubscriber& daemon, int64_t absence_ns) {
  const int64_t lifetime_ns = kStatusLifetime.count() * kNsPerMs;
  const int64_t start_ns = boottime_ns();
  while (!stop_signalled() && boottime_ns() - start_ns < (bus.has_daemon() ? lifetime_ns : absence_ns)) {
    if (daemon.next(Timeout(100)) != StatusSubscriber::Update::kStatus) continue;
    if (daemon.status()->publish_ns > boottime_ns() - lifetime_ns) return &*daemon.status();
  }
  return nullptr;
}

constexpr const char* kStatusSummary = "Show a running daemon's health; the exit status is 1 unless it is healthy";

int run_status(int argc, char** argv) {
  std::string bus_directory;
  bool watch = false, as_json = false;
  Flags flags("camwarp status", kStatusSummary);
  flags.add("--bus", "DIR", &bus_directory, kBusHelp);
  flags.add("--watch", "", &watch, "Show each new status, until Ctrl-C");
  flags.add("--json", "", &as_json, "One JSON object on a line for each status");
  if (!flags.parse(argc, argv)) return 0;

  const Bus bus(bus_directory);
  StatusSubscriber daemon(bus);
  if (watch) catch_stop_signals();
  bool healthy = false;
  for (bool first = true; first || watch; first = false) {
    const Status* status = next_status(bus, daemon, first ? 0 : kNsPerSecond);
    if (stop_signalled()) break;
    healthy = status != nullptr && status->healthy();
    if (watch && !as_json) std::fputs(::isatty(STDOUT_FILENO) != 0 ? "\x1b[H\x1b[2J" : first ? "" : "\n", stdout);
    fmt::print("{}", status == nullptr ? silence_report(bus, as_json)
                     : as_json         ? status_json(*status)
                                       : status_text(*status));
    std::fflush(stdout);
  }
  return healthy ? 0 : 1;
}

const Command kStatus("status", kStatusSummary, run_status);

}  // namespace
}  // namespace camwarp
