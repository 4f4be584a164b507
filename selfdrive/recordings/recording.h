#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "msgs/messages.h"
#include "selfdrive/recordings/picture.h"
#include "selfdrive/recordings/problems.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

class Flags;

// The stream_id of a source that never restarts.
inline constexpr uint64_t kOnlyStream = 1;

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

// A calibration holds for the frames that follow it. Its id is the same wherever the recording is started.
using RecordedItem = std::variant<RecordedFrame, Calibration, SourceEnd>;

// What to open: either `inputs`, which need a rig, or `path`.
struct RecordingOptions {
  std::string path;                 // A camwarp log, or an openpilot route or segment.
  std::vector<std::string> inputs;  // "CAMERA=FILE"; a bare FILE will do if the rig has one source.
  std::string config;               // As load_rig() takes it. A log or route brings its own.
  std::optional<Rig> rig;           // Instead of `config`.
  bool scale = false;               // Scales video of another size instead of refusing it.
  std::optional<double> rate_hz;    // Gives times to files that have none.

  std::optional<int64_t> segment;  // Of a route: only this one, after a warm-up from those before it.
  std::string start;               // "120": from the frame with that index; "6.5s": from that many seconds in.
  std::optional<int64_t> frames;   // At most this many frames of each source, from the start on.
  bool loop = false;               // Begins again at the end; ids and times go on rising.

  // Adds LOG_OR_ROUTE, --config, --input, --scale, --rate, --segment and --start.
  void add_flags(Flags& flags);
  // Throws InputError for a value out of range, or unless exactly one of `path` and `inputs` is given.
  void check() const;
};

// Frames and calibrations, in the order in which a pipeline is to be given them.
class Recording {
 public:
  virtual ~Recording() = default;

  virtual const Rig& rig() const = 0;
  // The indices into Rig::sources that have frames here.
  virtual std::vector<int> sources() const = 0;
  // About how many frames there are, of all sources together, where that is known beforehand.
  virtual std::optional<int64_t> expected_frames() const { return std::nullopt; }
  // The usual time between two frames of the first source.
  virtual int64_t period_ns() const = 0;
  // Frames come at their producer's pace, from a pipe, a device or a stream.
  virtual bool is_live() const { return false; }
  // Nothing at the end. Throws InputError for input that would be misread, such as frames of another size.
  virtual std::optional<RecordedItem> next() = 0;
  // What was missing or damaged, and passed over, so far.
  virtual const Problems& problems() const = 0;
  // Makes a next() that waits for live input return soon. Any thread may call it.
  virtual void cancel() {}
};

// Throws InputError, naming the cause and the way out, if there is nothing to play.
std::unique_ptr<Recording> open_recording(const RecordingOptions& options);

// The same items, read and decoded a few ahead on a thread of their own.
std::unique_ptr<Recording> read_ahead(std::unique_ptr<Recording> recording);

}  // namespace camwarp
