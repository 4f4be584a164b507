#include <algorithm>
#include <numbers>

#include "common/error.h"
#include "common/flags.h"
#include "common/json.h"
#include "selfdrive/recordings/cwlog/log_window.h"
#include "selfdrive/recordings/route/route_rig.h"
#include "selfdrive/recordings/summary.h"
#include "tools/cli/command.h"

namespace camwarp {
namespace {

constexpr const char* kSummary = "Summarise a log or a route: cameras, frames, gaps and calibrations";

// Text from a file must not steer the terminal or forge a line.
template <typename... Args>
void print_line(fmt::format_string<Args...> format, Args&&... args) {
  std::string line = fmt::format(format, std::forward<Args>(args)...);
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  fmt::print("{}\n", line);
}

void print_streams(std::string_view kind, std::string_view unit, const std::map<std::string, StreamSummary>& streams) {
  for (const auto& [name, stream] : streams) {
    std::string text = fmt::format("{}{}{} {}", stream.form, stream.form.empty() ? "" : ", ", stream.count, unit);
    if (stream.count > 0) {
      text += fmt::format(", frame ids {} to {}, {:.1f} s, ", stream.first_id, stream.last_id, stream.duration_s);
      text += stream.gaps == 0 ? "no gaps" : fmt::format("{} gaps ({} frames)", stream.gaps, stream.skipped);
    }
    if (stream.restarts > 0) text += fmt::format(", {} restarts", stream.restarts);
    print_line("{} {}: {}", kind, name, text);
  }
}

void print_text(const Summary& summary) {
  print_line("{} {}", summary.kind, summary.name);
  if (!summary.origin.empty()) print_line("from: {}", summary.origin);
  if (!summary.segments.empty()) {
    print_line("segments: {}, numbered {} to {}", summary.segments.size(), summary.segments.front(),
               summary.segments.back());
  }
  print_streams("camera", "frames", summary.cameras);
  if (summary.cameras.empty()) print_line("cameras: no frames");
  print_streams("output", "tensors", summary.outputs);
  for (const auto& [camera, calibration] : summary.calibrations) {
    const auto [roll, pitch, yaw] = calibration.last_rpy_rad;
    if (calibration.status.empty()) {
      constexpr double kDeg = 180 / std::numbers::pi;
      print_line("calibrations of {}: {}, the last rpy_deg [{:.4f}, {:.4f}, {:.4f}]", camera, calibration.count,
                 roll * kDeg, pitch * kDeg, yaw * kDeg);
    } else {
      print_line("calibrations: {}, the last openpilot_rpy [{:.7f}, {:.7f}, {:.7f}], {}", calibration.count, roll,
                 pitch, yaw, calibration.status);
    }
  }
  if (summary.calibrations.empty()) print_line("calibrations: none");
  for (const LogGap& gap : summary.not_recorded) print_line("not recorded: {}", describe(gap));
  for (const std::string& problem : summary.problems) print_line("problem: {}", problem);
}

void print_json(const Summary& summary) {
  const auto stream_json = [](const auto& entry) {
    const StreamSummary& stream = entry.second;
    return fmt::format(R"({{"name":{},"form":{},"count":{},"first_id":{},"last_id":{},"duration_s":{},"gaps":{},)"
                       R"("skipped":{},"restarts":{}}})",
                       json_string(entry.first), json_string(stream.form), stream.count, stream.first_id,
                       stream.last_id, json_number(stream.duration_s), stream.gaps, stream.skipped, stream.restarts);
  };
  const auto calibration_json = [](const auto& entry) {
    const CalibrationSummary& calibration = entry.second;
    return fmt::format(R"({{"camera":{},"count":{},"{}":{}}})", json_string(entry.first), calibration.count,
                       calibration.status.empty() ? "last_rpy_rad" : "last_openpilot_rpy",
                       json_array(calibration.last_rpy_rad, json_number));
  };
  const auto gap_json = [](const LogGap& gap) {
    return fmt::format(R"({{"stream":{},"of":"{}","count":{},"reason":{}}})", json_string(gap.stream),
                       gap.of_frames ? "frames" : "tensors", gap.count, json_string(gap.reason));
  };
  fmt::print(R"({{"kind":{},"name":{},"from":{},"segments":{},"cameras":{},"outputs":{},"calibrations":{},)"
             R"("not_recorded":{},"problems":{}}})"
             "\n",
             json_string(summary.kind), json_string(summary.name), json_string(summary.origin),
             json_array(summary.segments, [](int number) { return std::to_string(number); }),
             json_array(summary.cameras, stream_json), json_array(summary.outputs, stream_json),
             json_array(summary.calibrations, calibration_json), json_array(summary.not_recorded, gap_json),
             json_array(summary.problems, json_string));
}

RigText rig_of(const std::string& path) {
  if (is_log(path)) return rig_text(LogWindow(std::make_unique<LogReader>(path)).first_rig());
  const RouteFiles route = find_route(path);
  return fit_to_route({.device = logged_device(first_log(route))}, route);
}

void print_rig(const RigText& rig, const std::string& file) {
  std::string names;
  for (const auto& [name, content] : rig.files) names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  if (!file.empty() && !rig.files.contains(file)) {
    refuse("the rig has no calibration file {}. It has: {}.", file, names.empty() ? "none" : names);
  }
  if (file.empty() && !names.empty()) log_info("the rig needs {}; --rig-file NAME prints one", names);
  fmt::print("{}", file.empty() ? rig.yaml : rig.files.at(file));
}

int run_info(int argc, char** argv) {
  std::string path, rig_file;
  bool json = false, rig = false;
  Flags flags("camwarp info", kSummary);
  flags.add("LOG_OR_ROUTE", "", &path, "A camwarp log, or an openpilot route, segment or log file",
            Flags::Need::kRequired);
  flags.add("--json", "", &json, "Print the summary as one JSON object");
  flags.add("--rig", "", &rig, "Print its rig instead");
  flags.add("--rig-file", "NAME", &rig_file, "Print one of that rig's calibration files instead");
  if (!flags.parse(argc, argv)) return 0;
  if (int{json} + int{rig} + int{!rig_file.empty()} > 1) refuse("give one of --json, --rig and --rig-file");

  if (rig || !rig_file.empty()) {
    print_rig(rig_of(path), rig_file);
  } else {
    (json ? print_json : print_text)(summarize(path));
  }
  return 0;
}

const Command kInfo("info", kSummary, run_info);

}  // namespace
}  // namespace camwarp
