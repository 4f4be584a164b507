#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "transforms/geometry/make_map.h"

namespace camwarp {

inline constexpr int kMaxOutputs = 64;
inline constexpr int kMaxHistoryDepth = 256;

inline constexpr std::array<std::string_view, 2> kColorMatrixNames = {"bt601", "bt709"};
inline constexpr std::array<std::string_view, 2> kColorRangeNames = {"limited", "full"};

// The values are those of VisionIPC's handshake.
enum class VisionStream : uint8_t { kRoad = 0, kDriver = 1, kWide = 2 };
inline constexpr std::array<std::string_view, 3> kVisionStreamNames = {"road", "driver", "wide"};

struct VisionIpcSource {
  VisionStream stream = VisionStream::kRoad;
  std::string server = "camerad";
  bool calibration = true;  // Whether a road or wide camera follows openpilot's live calibration.

  bool operator==(const VisionIpcSource&) const = default;
};

// One stream of frames: what a producer publishes and `--input NAME=` feeds. A camera with no `source` key is a
// source of its own name.
struct RigSource {
  std::string name;
  Size size;                                // Of the whole frame: `source_size`, or else just enough for its tiles.
  PixelFormat format = PixelFormat::kNv12;  // Of raw files; frames on the bus name their own.
  std::optional<VisionIpcSource> visionipc;
  std::vector<int> cameras;  // Indices into Rig::cameras.
};

struct RigCamera {
  std::string name;
  int source = 0;  // Index into Rig::sources.
  Rect region;     // In the source's frame; all of it unless the camera is a tile. Of `model.size`.
  CameraModel model;
  ColorSpace color;
  double max_age_ms = 200;

  // Changes when the camera's image, lens or pose in the rig does, and not with the file's spelling.
  uint64_t fingerprint() const;
};

struct RigOutput {
  std::string name;
  std::vector<int> cameras;  // Indices into Rig::cameras, in the order of the map's camera indices.
  View view;
  Sampling sampling;
  TensorFormat format;
  std::vector<int> history;      // Rising offsets, none above 0, such as {-4, 0}. Empty for none.
  double history_gap_ms = 1000;  // A longer gap between capture times clears the history.
  double tolerance_ms = 50;      // For pairing its several cameras, where it is in no set.
  int set = -1;                  // Index into Rig::sets, or -1.

  std::vector<int64_t> shape() const { return format.shape(static_cast<int>(history.size())); }
  size_t tensor_bytes() const { return format.frame_bytes() * (history.empty() ? 1 : history.size()); }
};

struct RigSet {
  std::string name;
  std::vector<int> outputs;  // Indices into Rig::outputs. An output is in one set at most.
  double tolerance_ms = 10;
  // If not empty, the name of one more tensor: the outputs, which have one shape and type, joined on a new first axis.
  // No output has this name.
  std::string stack;
};

struct RigSettings {
  int threads = 1;
  int realtime_priority = 0;  // SCHED_FIFO 1 to 99; 0 for ordinary scheduling.
  std::vector<int> cpu_affinity;
  bool lock_memory = false;
  int ring_slots = 8;  // Of each output's ring.
  size_t memory_budget_bytes = size_t{2048} << 20;
};

// All that a rig was made from: enough to make it again on a machine that has none of the files.
struct RigText {
  std::string name;  // For messages, such as "rig.yaml".
  std::string yaml;
  std::map<std::string, std::string> files;  // Calibration files, by the name that the rig gives them.

  bool operator==(const RigText&) const = default;
};

// A rig file, checked. Cameras, outputs and sets are in the file's order.
struct Rig {
  std::vector<RigSource> sources;
  std::vector<RigCamera> cameras;
  std::vector<RigOutput> outputs;
  std::vector<RigSet> sets;
  RigSettings settings;
  RigText text;
  std::vector<std::string> warnings;  // For the caller to show, such as a lens that turns back inside its image.

  // Indices by name, or -1.
  int find_source(std::string_view name) const;
  int find_camera(std::string_view name) const;
  int find_output(std::string_view name) const;
  int find_set(std::string_view name) const;
  // The same, but they throw InputError, listing the names that there are.
  int source_index(std::string_view name) const;
  int camera_index(std::string_view name) const;
  int output_index(std::string_view name) const;

  // Every camera's pose as the file has it.
  std::vector<Pose> poses() const;
};

// `path` is a rig file, or the name of a ready-made rig (see openpilot_rigs.h). Both functions throw InputError with
// the file, line and way out, also for a rig past its memory budget.
Rig load_rig(const std::filesystem::path& path);
// Opens no file.
Rig parse_rig(const RigText& text);

// In these, `poses` has one pose for each of Rig::cameras, or is empty for the rig's own.
std::vector<CameraModel> output_cameras(const Rig& rig, const RigOutput& output, std::span<const Pose> poses = {});
// Reuses `map`'s storage. Throws InputError if the map would be past the memory budget.
void make_output_map(const Rig& rig, const RigOutput& output, std::span<const Pose> poses, Map& map);

// What the daemon needs, in bytes. Taps of `area` and `feather` are counted at the rig's own poses.
struct MemoryEstimate {
  size_t maps_and_plans = 0;  // With room for a second plan while the calibration changes.
  size_t history = 0;
  size_t rings = 0;

  size_t total() const { return maps_and_plans + history + rings; }
};
MemoryEstimate estimate_memory(const Rig& rig, const RigOutput& output);
MemoryEstimate estimate_memory(const Rig& rig);

}  // namespace camwarp
