#pragma once

// What every format's reader offers. play/open.h opens one, whatever its format.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include "msgs/messages.h"
#include "selfdrive/recordings/problems.h"
#include "selfdrive/recordings/start.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

// The stream_id of a source that never restarts.
inline constexpr uint64_t kOnlyStream = 1;

inline constexpr double kLowestRateHz = 1e-3, kHighestRateHz = 1e6;

// A frame, and its place in a recording.
struct RecordedFrame {
  int source = 0;       // Index into Rig::sources.
  int64_t play_ns = 0;  // When a replay sends it: its publish time in a log, otherwise its capture time.
  // Comes before the start that was asked for, and only fills history: its tensors are not part of the result.
  bool warm_up = false;
  Frame frame;  // Of the source's size and in its cameras' colours. Its stream_id changes where the source restarted.
};

// No frame of the source follows, so nothing need wait for one.
struct SourceEnd {
  int source = 0;
  bool resumes = false;  // It is back in the next pass of a loop.
};

// The daemon was given another rig. The items that follow are of this one, and begin with its own poses.
struct RigChange {
  std::shared_ptr<const Rig> rig;
  std::vector<int> sources;  // As Recording::sources().
};

// A calibration holds for the frames that follow it. Its id is the same wherever the recording is started.
using RecordedItem = std::variant<RecordedFrame, Calibration, SourceEnd, RigChange>;

// One source's frames.
struct Input {
  std::string camera;  // The source's name; may be empty if the rig has only one.
  // One name as open_video() takes it, or several images.
  std::vector<std::string> files;
  std::optional<int> track;  // Among the file's video tracks, from 0.
};

class Recording;

// What to open: either `inputs`, which need a rig, or `path`.
struct RecordingOptions {
  std::string path;  // A camwarp log, or an openpilot route or segment.
  std::vector<Input> inputs;
  // Instead of both: opens, from its beginning, a recording of a format that only the caller reads.
  std::function<std::unique_ptr<Recording>(const RecordingOptions&)> open;
  std::string config;             // As load_rig() takes it. A log or route brings its own.
  std::optional<Rig> rig;         // Instead of `config`.
  bool scale = false;             // Scales video of another size instead of refusing it.
  std::optional<double> rate_hz;  // Gives times to files that have none.

  std::optional<int64_t> segment;  // Of a route: only this one, after a warm-up from those before it.
  Start start;
  std::optional<int64_t> frames;  // At most this many frames of each source, from the start on.
  bool loop = false;              // Begins again at the end; ids and times go on rising.
  // The tensors that are wanted; empty for all. A recording that cannot give one of them says so.
  std::vector<std::string> outputs;
  // A log's first rig holds throughout, as it does in a loop, and no RigChange comes.
  bool keep_first_rig = false;

  // For a replay at the producer's pace: a live input's capture times are then boottime_ns(), and frames that have
  // queued up are skipped. Otherwise every frame is read, with the input's own times.
  bool real_time = false;
  std::stop_token stop;  // Ends the recording soon, also while it waits for live input.

  // Throws InputError for a value out of range, or unless there is exactly one thing to read.
  void check() const;
  // The rig that they name, if they name one.
  std::optional<Rig> given_rig() const;
};

// Frames and calibrations, in the order in which a pipeline is to be given them.
class Recording {
 public:
  virtual ~Recording() = default;

  // The rig that it begins with.
  virtual const Rig& rig() const = 0;
  // The indices into that rig's sources that have frames here.
  virtual std::vector<int> sources() const = 0;
  // Every file that its frames and calibrations come from; /dev/stdin for standard input.
  virtual std::vector<std::filesystem::path> files() const = 0;
  // About how many frames there are, of all sources together, where that is known beforehand.
  virtual std::optional<int64_t> expected_frames() const { return std::nullopt; }
  // The usual time between two frames of the first source.
  virtual int64_t period_ns() const = 0;
  // Frames come at their producer's pace, from a pipe, a device or a stream.
  virtual bool is_live() const { return false; }
  virtual bool rig_may_change() const { return false; }
  // Whether next() may be called on another thread, and before its item is needed.
  virtual bool may_read_ahead() const { return true; }
  // Nothing at the end. Throws InputError for input that would be misread, such as frames of another size.
  virtual std::optional<RecordedItem> next() = 0;
  // What was missing or damaged, and passed over, so far.
  virtual const Problems& problems() const = 0;
  // Makes a next() that waits for live input return soon. Any thread may call it.
  virtual void cancel() {}
};

// The same frame with its planes back to back, as logs and replays have it.
inline FrameLayout without_padding(FrameLayout layout) {
  layout.planes = FrameLayout::packed(layout.size, layout.format).planes;
  return layout;
}

// What a recording is played into.
class RecordingSink {
 public:
  virtual ~RecordingSink() = default;

  virtual void take(const RecordedFrame& frame) = 0;
  virtual void take(const Calibration& calibration) = 0;
  virtual void take(const SourceEnd& end) = 0;
  virtual void take(const RigChange& change) = 0;
  // Ends play(), which may be called again to go on.
  virtual bool has_enough() const = 0;
};

// Hands items to `sink` until it has enough. False if the recording ended first.
bool play(Recording& recording, RecordingSink& sink);

// The files that a rig was loaded from. `config` is what load_rig() was given, or empty.
std::vector<std::filesystem::path> rig_files(const std::string& config, const Rig& rig);

}  // namespace camwarp
