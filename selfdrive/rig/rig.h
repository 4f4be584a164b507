#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "transforms/geometry/make_map.h"
#include "transforms/geometry/project.h"

namespace [[gnu::visibility("default")]] camwarp {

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

// What a source's capture times count on. kOwn is the camera's, of unknown offset and drift.
enum class CaptureClock : uint8_t { kOwn, kBoottime, kMonotonic, kRealtime, kSimulated };
inline constexpr std::array<std::string_view, 5> kCaptureClockNames = {"own", "boottime", "monotonic", "realtime",
                                                                       "simulated"};

struct V4l2Source {
  std::string device;
  std::optional<double> rate_hz;

  bool operator==(const V4l2Source&) const = default;
};

struct RosSource {
  std::string topic;
  std::string camera_info;  // Its topic; empty for the one beside `topic`.

  bool operator==(const RosSource&) const = default;
};

// How a source's videos and images are read.
struct VideoKeys {
  enum class Start : uint8_t { kAuto, kStamped, kZero };

  bool keep_orientation = false;  // Rotation tags and EXIF are not applied.
  bool keep_pixel_shape = false;
  std::optional<int> track;  // Among the file's video tracks, from 0.
  std::optional<int> bits;   // That a 16-bit image uses.
  bool deinterlace = true;
  Start start = Start::kAuto;

  bool operator==(const VideoKeys&) const = default;
};

// One stream of frames: what a producer publishes and `--input NAME=` feeds. A camera with no `source` key is a
// source of its own name.
struct RigSource {
  // Or else the daemon has a feed of its own for it.
  bool is_on_bus() const { return !visionipc; }
  bool has_same_feed(const RigSource& other) const { return name == other.name && visionipc == other.visionipc; }

  std::string name;
  Size size;                                // Of the whole frame: `source_size`, or else just enough for its tiles.
  PixelFormat format = PixelFormat::kNv12;  // Of raw files, and what videos and images are decoded to.
  std::optional<VisionIpcSource> visionipc;
  std::vector<int> cameras;  // Indices into Rig::cameras.
  bool format_is_given = false;
  size_t stride = 0;  // Bytes a row in raw files and pipes; 0 for no padding.
  CaptureClock clock = CaptureClock::kOwn;
  std::optional<V4l2Source> v4l2;
  std::optional<RosSource> ros;
  VideoKeys video;
};

struct RigCamera {
  std::string name;
  int source = 0;  // Index into Rig::sources.
  Rect region;     // In the source's frame; all of it unless the camera is a tile. Of `model.size`.
  CameraModel model;
  ColorSpace color;
  double max_age_ms = 200;
  bool color_is_given = false;

  // Changes when the camera's image, lens or pose in the rig does. It does not with the file's spelling, nor with the
  // way by which frames come.
  uint64_t fingerprint() const;
};

enum class SideKind : uint8_t { kIntrinsics, kVehicleFromCamera, kImageFromVehicle, kPresent };
inline constexpr std::array<std::string_view, 4> kSideKindNames = {"intrinsics", "vehicle_from_camera",
                                                                   "image_from_vehicle", "present"};

// A float32 tensor that comes with a picture. No other tensor of the rig has its name.
struct SideTensor {
  SideKind kind = SideKind::kPresent;
  std::string name;

  bool operator==(const SideTensor&) const = default;
};

enum class OnMissing : uint8_t { kWait, kBlank };
inline constexpr std::array<std::string_view, 2> kOnMissingNames = {"wait", "blank"};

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
  std::vector<SideTensor> side;
  std::string preprocess;  // For people: the model's config file that its keys came from, and what that came to.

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
  OnMissing on_missing = OnMissing::kWait;
  std::vector<SideTensor> side;  // Each has a first axis with an entry for each of `outputs`.
};

struct RigSettings {
  int threads = 1;
  int realtime_priority = 0;  // SCHED_FIFO 1 to 99; 0 for ordinary scheduling.
  std::vector<int> cpu_affinity;
  bool lock_memory = false;
  int ring_slots = 8;  // Of each output's ring.
  size_t memory_budget_bytes = size_t{2048} << 20;
};

// Counts the changes of what a rig's text means. In edition 0 every `border` defaults to `replicate`, an output may
// show nothing, and some of what calibration files state is passed over.
inline constexpr uint32_t kRigEdition = 1;

// All that a rig was made from: enough to make it again on a machine that has none of the files.
struct RigText {
  std::string name;  // For messages, such as "rig.yaml".
  std::string yaml;
  std::map<std::string, std::string> files;  // Calibration and model files, by the name that the rig gives them.
  uint32_t edition = kRigEdition;            // A recorded rig is read as the daemon that ran it read it.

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
  // The same, but they throw InputError, listing the names that there are.
  int source_index(std::string_view name) const;
  int camera_index(std::string_view name) const;
  int output_index(std::string_view name) const;
  // The output of that name, or the outputs of that stack.
  std::vector<int> output_indices(std::string_view name) const;

  // Every camera's pose as the file has it.
  std::vector<Pose> poses() const;
};

// `path` is a rig file, or the name of a ready-made rig (see openpilot_rigs.h). Both functions throw InputError with
// the file, line and way out, also for a rig past its memory budget.
Rig load_rig(const std::filesystem::path& path);
// Opens no file.
Rig parse_rig(const RigText& text);
// YAML that, saved as a file, gives a rig of an earlier edition its outputs' borders. Otherwise the text as it is.
std::string portable_yaml(const RigText& text);

// In these, `poses` has one pose for each of Rig::cameras, or is empty for the rig's own.
std::vector<CameraModel> output_cameras(const Rig& rig, const RigOutput& output, std::span<const Pose> poses = {});
// Reuses `map`'s storage. Throws InputError if the map would be past the memory budget.
void make_output_map(const Rig& rig, const RigOutput& output, std::span<const Pose> poses, Map& map);

// The first output that shows no picture under these poses, or -1. Only those that `camera`'s pose moves are tried.
int output_without_picture(const Rig& rig, std::span<const Pose> poses, int camera);

// Keys of a view as the rig file spells them. One number is a list of one, and a matrix goes row by row.
using ViewValue = std::variant<bool, std::vector<double>, std::string>;
using ViewChanges = std::map<std::string, ViewValue>;
// The output's view with those keys replaced, checked as the rig's are. `camera_from_output` or `output_from_camera`
// makes any view a `matrix` view. It takes microseconds.
View changed_view(const Rig& rig, const RigOutput& output, const ViewChanges& changes);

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
