#include <yaml-cpp/yaml.h>

#include "common/files.h"
#include "selfdrive/rig/calibration_file.h"
#include "selfdrive/rig/openpilot_rigs.h"
#include "selfdrive/rig/sections.h"

namespace camwarp {
namespace {

constexpr size_t kMaxRigBytes = size_t{1} << 20;
constexpr size_t kMaxFilesBytes = size_t{64} << 20;
constexpr size_t kMaxNameLength = 64;

RigSettings read_settings(const Node& node) {
  node.allow_keys({"threads", "realtime_priority", "cpu_affinity", "lock_memory", "ring_slots", "memory_budget_mb"});
  RigSettings settings;
  if (const auto value = node.find("threads")) settings.threads = value->integer(1, 64);
  if (const auto value = node.find("realtime_priority")) settings.realtime_priority = value->integer(0, 99);
  if (const auto value = node.find("cpu_affinity")) {
    for (const Node& cpu : value->items()) settings.cpu_affinity.push_back(cpu.integer(0, 1023));
  }
  if (const auto value = node.find("lock_memory")) settings.lock_memory = value->boolean();
  if (const auto value = node.find("ring_slots")) settings.ring_slots = value->integer(2, 64);
  if (const auto value = node.find("memory_budget_mb")) {
    settings.memory_budget_bytes = static_cast<size_t>(value->integer(1, 1 << 20)) << 20;
  }
  return settings;
}

// Stops at the output that passes the budget, since counting the taps of many takes seconds.
void check_budget(const Node& outputs, const Rig& rig) {
  size_t total = 0;
  for (const RigOutput& output : rig.outputs) {
    const size_t own = estimate_memory(rig, output).total();
    if ((total += own) <= rig.settings.memory_budget_bytes) continue;
    outputs.at(output.name)
        .fail(
            "this output needs {} MiB, which brings the rig to {} MiB, and its memory budget is {} MiB. Make the "
            "outputs smaller, or raise settings.memory_budget_mb",
            (own >> 20) + 1, (total >> 20) + 1, rig.settings.memory_budget_bytes >> 20);
  }
}

// With a folder, calibration and model files come from there and are added to the rig's text.
Rig read_rig(const RigText& text, const std::optional<std::filesystem::path>& folder) {
  if (text.yaml.size() > kMaxRigBytes) refuse("{} is longer than the limit of {} bytes", text.name, kMaxRigBytes);
  bool has_more = false;
  const Node root = Node::from_yaml(text.name, text.yaml, &has_more);
  if (has_more) root.fail("holds more than one YAML document; remove the `---` between them");
  if (root.is_null()) root.fail("is empty; a rig needs `cameras` and `outputs`");
  root.allow_keys({"cameras", "outputs", "sets", "settings"});

  Rig rig = {.text = text};
  size_t files_bytes = 0;
  const FileReader read_text = [&](const std::string& name) -> const std::string& {
    if (!rig.text.files.contains(name)) {
      if (!folder) refuse("the file {} does not come with this rig", name);
      rig.text.files[name] = read_file(*folder / name, kMaxCalibrationBytes);
      if ((files_bytes += rig.text.files[name].size()) > kMaxFilesBytes) {
        refuse("the rig's files are together longer than the limit of {} bytes", kMaxFilesBytes);
      }
    }
    return rig.text.files[name];
  };
  read_cameras(root.at("cameras"), read_text, rig);
  read_outputs(root.at("outputs"), read_text, rig);
  // A section whose lines are all commented out is empty, not wrong.
  if (const auto sets = root.find("sets"); sets && !sets->is_null()) read_sets(*sets, root.at("outputs"), rig);
  if (const auto settings = root.find("settings"); settings && !settings->is_null()) {
    rig.settings = read_settings(*settings);
  }
  check_budget(root.at("outputs"), rig);
  return rig;
}

}  // namespace

const std::string& checked_name(const Node& where, const std::string& name) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
  };
  if (name.empty() || name.size() > kMaxNameLength || !std::ranges::all_of(name, allowed)) {
    where.fail("a name is 1 to {} of the characters A-Z, a-z, 0-9, _ and -", kMaxNameLength);
  }
  return name;
}

Size read_size(const Node& node) {
  const std::vector<Node> sides = node.is_list() ? node.items() : std::vector<Node>();
  if (sides.size() != 2) node.fail("expected [width, height]");
  return {sides[0].integer(1, kMaxSidePx), sides[1].integer(1, kMaxSidePx)};
}

Vec2 read_factors(const Node& node) {
  if (!node.is_list()) return {node.positive(), node.positive()};
  const std::vector<Node> items = node.items();
  if (items.size() != 2) node.fail("expected one number, or two as [x, y]");
  return {items[0].positive(), items[1].positive()};
}

Vec2 read_center(const Node& parent, Size size) {
  const std::optional<Node> center = parent.find("center");
  return center ? center->numbers<2>() : Vec2{(size.width - 1) / 2.0, (size.height - 1) / 2.0};
}

double read_milliseconds(const Node& node, bool may_be_zero) {
  constexpr double kOneDayMs = 86'400'000;
  const double value = may_be_zero && node.number() == 0 ? 0 : node.positive();
  if (value > kOneDayMs) node.fail("must be at most {:.0f}, which is one day", kOneDayMs);
  return value;
}

Rig parse_rig(const RigText& text) { return read_rig(text, std::nullopt); }

std::string portable_yaml(const RigText& text) {
  if (text.edition == kRigEdition) return text.yaml;
  const Rig rig = parse_rig(text);
  YAML::Node root = YAML::Load(text.yaml);
  bool is_changed = false;
  for (const RigOutput& output : rig.outputs) {
    if (output.sampling.border != Border::kReplicate || default_border(output.view.type) == Border::kReplicate)
      continue;
    root["outputs"][output.name]["border"] = "replicate";
    is_changed = true;
  }
  return is_changed ? YAML::Dump(root) + "\n" : text.yaml;
}

Rig load_rig(const std::filesystem::path& path) {
  std::error_code ignored;
  if (path.string().starts_with("openpilot") && !path.has_parent_path() &&
      !std::filesystem::is_regular_file(path, ignored)) {
    if (const auto ready_made = OpenpilotRig::from_name(path.string())) return parse_rig(ready_made->text());
    refuse(
        "\"{}\" is neither a file nor a ready-made rig. Those are called openpilot-DEVICE[-ERA][-live], with DEVICE "
        "one of {} and ERA one of {}, or a release from {} to {}",
        path.string(), listed(kOpenpilotDeviceNames), listed(kOpenpilotEraNames), kOpenpilotReleases.front().number,
        kOpenpilotReleases.back().number);
  }
  return read_rig({path.string(), read_file(path, kMaxRigBytes)}, path.parent_path());
}

}  // namespace camwarp
