#include "selfdrive/recordings/play/open.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "common/error.h"
#include "selfdrive/recordings/cwlog/log.h"
#include "selfdrive/recordings/cwlog/recorded_tensors.h"
#include "selfdrive/recordings/play/warped_tensors.h"
#include "selfdrive/recordings/play/wrappers.h"
#include "selfdrive/recordings/route/route.h"
#include "selfdrive/recordings/route/route_files.h"
#include "selfdrive/recordings/v4l2/v4l2_video.h"
#include "selfdrive/recordings/video/file_recording.h"

namespace camwarp {
namespace {

namespace fs = std::filesystem;

bool is_bag_file(const fs::path& file) {
  constexpr std::array<std::string_view, 3> kMagics = {"#ROSBAG V", "\x89MCAP", "SQLite format 3"};
  std::error_code error;
  if (!fs::is_regular_file(file, error)) return false;  // Reading a pipe would take its first bytes.
  if (file.native().ends_with(".db3.zstd") || file.native().ends_with(".mcap.zstd")) return true;
  std::string head(16, '\0');
  std::ifstream(file, std::ios::binary).read(head.data(), std::ssize(head));
  return std::ranges::any_of(kMagics, [&](std::string_view magic) { return head.starts_with(magic); });
}

// A ROS 2 bag is a folder, which may have lost its metadata.yaml when its recorder died. So is a split ROS 1 bag.
bool is_bag(const fs::path& path) {
  constexpr std::array<std::string_view, 5> kExtensions = {".db3", ".mcap", ".zstd", ".bag", ".active"};
  std::error_code error;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator(); entry.increment(error)) {
    if (std::ranges::count(kExtensions, entry->path().extension().native()) > 0 && is_bag_file(*entry)) return true;
  }
  return is_bag_file(path);
}

bool may_be_route(const fs::path& path) {
  std::error_code error;
  return !fs::is_regular_file(path, error) || is_route_file(path);
}

template <typename Result>
Result refuse_bag(const fs::path& path) {
  refuse(
      "{} is a ROS bag, which the Python package reads: install camwarp[ros], then run `python -m camwarp.bags "
      "rig|warp|replay BAG`",
      path.string());
}

struct Format {
  RecordingKind kind;
  bool (*recognises)(const fs::path&);
  std::unique_ptr<Recording> (*open)(const RecordingOptions&);
  Summary (*summarize)(const fs::path&);
  RigText (*rig)(const fs::path&);
  bool finds_its_start = false;  // Its reader takes `start` and `segment` itself.
};

// The first that recognises a path reads it. A route's reader also explains a path that nothing recognises.
constexpr auto kFormats = std::to_array<Format>({
    {RecordingKind::kLog, is_log, open_log_recording, summarize_log, rig_of_log},
    {RecordingKind::kBag, is_bag,
     [](const RecordingOptions& options) { return refuse_bag<std::unique_ptr<Recording>>(options.path); },
     refuse_bag<Summary>, refuse_bag<RigText>, true},
    {RecordingKind::kRoute, may_be_route, open_route_recording, summarize_route, rig_of_route, true},
    {RecordingKind::kOther, [](const fs::path&) { return true; }, open_route_recording, summarize_route, rig_of_route,
     true},
});

const Format& format_of(const fs::path& path) {
  return *std::ranges::find_if(kFormats, [&](const Format& format) { return format.recognises(path); });
}

std::unique_ptr<Recording> open_once(const RecordingOptions& options) {
  const Format* format = options.open || options.path.empty() ? nullptr : &format_of(options.path);
  if (format != nullptr && format->finds_its_start) return format->open(options);
  if (options.segment) refuse("--segment is for openpilot routes. Use --start, or name one segment file of a log.");
  for (const Input& input : options.inputs) {
    // FFmpeg would find the JPEGs in it, and give every camera's as one's.
    if (is_bag(input.files.front())) refuse_bag<void>(input.files.front());
  }
  auto recording = format != nullptr ? format->open(options)
                   : options.open    ? options.open(options)
                                     : open_file_recording(options, open_v4l2_video);
  return options.start == Start{} ? std::move(recording) : from_start(std::move(recording), options);
}

}  // namespace

std::unique_ptr<Recording> open_recording(const RecordingOptions& options) {
  options.check();
  auto recording = options.loop ? looped([options] { return open_once(options); }) : open_once(options);
  if (options.frames) recording = first_frames(std::move(recording), *options.frames);
  return until_stop(std::move(recording), options.stop);
}

std::unique_ptr<TensorReader> open_tensors(const RecordingOptions& options, bool recorded, std::string_view backend) {
  if (recorded || has_only_tensors(options)) return std::make_unique<RecordedTensors>(options);
  return std::make_unique<WarpedTensors>(open_recording(options), backend);
}

bool has_only_tensors(const RecordingOptions& options) {
  return !options.rig && options.config.empty() && is_log(options.path) && log_lacks_frames(options.path);
}

Summary summarize(const fs::path& path) { return format_of(path).summarize(path); }
RigText recorded_rig(const fs::path& path) { return format_of(path).rig(path); }
RecordingKind kind_of_recording(const fs::path& path) { return format_of(path).kind; }

}  // namespace camwarp
