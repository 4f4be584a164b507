#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <numbers>

#include "common/error.h"
#include "common/flags.h"
#include "common/json.h"
#include "common/text.h"
#include "selfdrive/recordings/play/open.h"
#include "tools/cli/command.h"

namespace camwarp {
namespace {

constexpr const char* kSummary = "Summarise a log or a route: cameras, frames, gaps and calibrations";

template <typename... Args>
void print_line(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{}\n", printable(fmt::format(format, std::forward<Args>(args)...)));
}

void print_streams(std::string_view kind, std::string_view unit, const std::map<std::string, StreamSummary>& streams) {
  for (const auto& [name, stream] : streams) {
    std::string text = fmt::format("{}{}{}", stream.form, stream.form.empty() ? "" : ", ", counted(stream.count, unit));
    if (stream.count > 0) {
      text += fmt::format(", frame ids {} to {}, {:.1f} s, ", stream.first_id, stream.last_id, stream.duration_s);
      text += stream.id_faults().empty() ? "no gaps" : stream.id_faults();
    }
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
  print_streams("camera", "frame", summary.cameras);
  if (summary.cameras.empty()) print_line("cameras: no frames");
  print_streams("output", "tensor", summary.outputs);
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

Json streams_json(const std::map<std::string, StreamSummary>& streams) {
  Json list = Json::array();
  for (const auto& [name, stream] : streams) {
    list.push_back({{"name", name},
                    {"form", stream.form},
                    {"count", stream.count},
                    {"first_id", stream.first_id},
                    {"last_id", stream.last_id},
                    {"duration_s", stream.duration_s},
                    {"gaps", stream.gaps},
                    {"skipped", stream.skipped},
                    {"repeats", stream.repeated_ids},
                    {"wraps", stream.wraps},
                    {"restarts", stream.restarts}});
  }
  return list;
}

void print_json(const Summary& summary) {
  Json calibrations = Json::array(), gaps = Json::array();
  for (const auto& [camera, calibration] : summary.calibrations) {
    calibrations.push_back(
        {{"camera", camera},
         {"count", calibration.count},
         {calibration.status.empty() ? "last_rpy_rad" : "last_openpilot_rpy", calibration.last_rpy_rad}});
  }
  for (const LogGap& gap : summary.not_recorded) {
    gaps.push_back({{"stream", gap.stream},
                    {"of", gap.of_frames ? "frames" : "tensors"},
                    {"count", gap.count},
                    {"reason", gap.reason}});
  }
  const Json json = {{"kind", summary.kind},
                     {"name", summary.name},
                     {"from", summary.origin},
                     {"segments", summary.segments},
                     {"cameras", streams_json(summary.cameras)},
                     {"outputs", streams_json(summary.outputs)},
                     {"calibrations", calibrations},
                     {"not_recorded", gaps},
                     {"problems", summary.problems}};
  fmt::print("{}\n", json_text(json));
}

void print_rig(const RigText& rig, const std::string& file) {
  std::vector<std::string> names;
  for (const auto& [name, content] : rig.files) names.push_back(name);
  if (!file.empty() && !rig.files.contains(file)) {
    refuse("the rig names no file {}. It has: {}{}.", file, fmt::join(names, ", "), names.empty() ? "none" : "");
  }
  if (file.empty() && !names.empty()) log_info("the rig needs {}; --rig-file NAME prints one", fmt::join(names, ", "));
  fmt::print("{}", file.empty() ? portable_yaml(rig) : rig.files.at(file));
}

int run_info(int argc, char** argv) {
  std::string path, rig_file;
  bool json = false, rig = false;
  Flags flags("camwarp info", kSummary);
  flags.add("LOG_OR_ROUTE", "", &path, "A camwarp log, or an openpilot route, segment or log file",
            Flags::Need::kRequired);
  const Flag json_flag = flags.add("--json", "", &json, "Print the summary as one JSON object");
  const Flag rig_flag = flags.add("--rig", "", &rig, "Print its rig instead").excludes(json_flag);
  flags.add("--rig-file", "NAME", &rig_file, "Print a calibration or preprocess file of that rig instead")
      .excludes(json_flag)
      .excludes(rig_flag);
  if (!flags.parse(argc, argv)) return 0;

  if (rig || !rig_file.empty()) {
    print_rig(recorded_rig(path), rig_file);
  } else {
    (json ? print_json : print_text)(summarize(path));
  }
  return 0;
}

const Command kInfo("info", kSummary, run_info);

}  // namespace
}  // namespace camwarp
