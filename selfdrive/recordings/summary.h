#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace camwarp {

// Frames or tensors that were published and not recorded.
struct LogGap {
  std::string stream;
  bool of_frames = false;
  uint64_t count = 0;
  std::string reason;

  bool operator==(const LogGap&) const = default;
};

// "12 frames of road (slow disk)"
std::string describe(const LogGap& gap);

// "segment 3 is missing" or "segments 3 to 5 are missing".
std::string missing_segments(int64_t first, int64_t last);

// The frames of one camera, or the tensors of one output.
struct StreamSummary {
  std::string form;  // "1928x1208", "12x128x256 uint8"
  int64_t count = 0;
  uint64_t first_id = 0;
  uint64_t last_id = 0;
  int64_t gaps = 0;          // Places where the ids jump ahead,
  uint64_t skipped = 0;      // and how many they jump over.
  int64_t repeated_ids = 0;  // Frames with the id of the one before.
  int64_t wraps = 0;         // Where the id ran over its bits.
  int64_t restarts = 0;
  double duration_s = 0;  // Without the time across restarts.

  void add(uint64_t stream_id, uint64_t id, int64_t time_ns);
  // "1 gap (12 frames), 2 repeats, 1 wrap"; empty if the ids simply count up.
  std::string id_faults() const;

 private:
  bool has_id_ = false;
  uint64_t last_stream_id_ = 0;
  int64_t last_ns_ = 0;
};

struct CalibrationSummary {
  int64_t count = 0;
  uint64_t last_id = 0;
  std::array<double, 3> last_rpy_rad{};  // In a route, openpilot's rpyCalib.
  std::string status;                    // Of the last, in a route.
};

struct Summary {
  std::string kind;  // "camwarp log", "openpilot route" or "openpilot log"
  std::string name;
  std::string origin;  // The rig's name, or the device and its release.
  std::vector<int> segments;
  std::map<std::string, StreamSummary> cameras;
  std::map<std::string, StreamSummary> outputs;
  std::map<std::string, CalibrationSummary> calibrations;
  std::vector<LogGap> not_recorded;
  std::vector<std::string> problems;
};

}  // namespace camwarp
