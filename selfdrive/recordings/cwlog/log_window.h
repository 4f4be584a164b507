#pragma once

#include <deque>
#include <map>
#include <memory>
#include <tuple>

#include "selfdrive/recordings/cwlog/log_reader.h"
#include "selfdrive/rig/running_rig.h"

namespace camwarp {

// A map that forgets its oldest entries.
template <typename Key, typename Value>
class RecentMap {
 public:
  explicit RecentMap(size_t capacity) : capacity_(capacity) {}

  // Keeps the value that a key already has.
  Value& add(const Key& key, const Value& value) {
    const auto [entry, is_new] = values_.try_emplace(key, value);
    if (is_new) order_.push_back(entry);
    if (order_.size() > capacity_) {
      values_.erase(order_.front());
      order_.pop_front();
    }
    return entry->second;
  }

  const Value* find(const Key& key) const {
    const auto entry = values_.find(key);
    return entry == values_.end() ? nullptr : &entry->second;
  }

 private:
  size_t capacity_;
  std::map<Key, Value> values_;
  std::deque<typename std::map<Key, Value>::iterator> order_;
};

struct FrameUse {
  uint64_t run_id = 0;
  Calibration calibration;
  std::vector<Calibration> of_missing;  // The poses of partners without a frame still place seams and fill matrices.
};

// A log's records in order, with what lies some way before and after each. The recorder reads its streams one by one,
// so a tensor may be stored ahead of its own frame.
class LogWindow {
 public:
  // Throws InputError if the log does not hold even its rig.
  explicit LogWindow(std::unique_ptr<LogReader> reader);

  std::optional<LogRecord> next();
  LogReader& reader() const { return *reader_; }
  const RunningRig& first_rig() const { return first_rig_; }
  // The records that next() will return soon.
  const std::deque<LogRecord>& upcoming() const { return upcoming_; }

  // Each is null if there is none nearby, and valid until next() is called.
  const RunningRig* find_rig(uint64_t run_id) const { return rigs_.find(run_id); }
  const LoggedFrame* find_frame(const std::string& source, const TensorSource& wanted) const;
  const Calibration* find_calibration(const std::string& camera, uint64_t id) const;
  // What the daemon warped this frame with, if a tensor tells.
  const FrameUse* use_of(const std::string& camera, const FrameInfo& frame) const;
  // Whether a tensor was made with it.
  bool was_used(const Calibration& calibration) const;
  bool was_used(const RunningRig& rig) const { return used_runs_.find(rig.run_id) != nullptr; }

 private:
  // A name, whether the frame came over the bus, and then its stream and sequence or else its id and capture time.
  using FrameKey = std::tuple<std::string, bool, uint64_t, uint64_t>;
  using CalibrationKey = std::pair<std::string, uint64_t>;

  struct KnownCalibration {
    Calibration calibration;
    bool used = false;
  };

  static constexpr size_t kRecordsAhead = 2048;
  // Enough for the deepest history of the most cameras, with half of their frames dropped.
  static constexpr size_t kRecordsBehind = 2 * kMaxCameras * kMaxHistoryDepth + kRecordsAhead;

  template <typename Frame>
  static FrameKey key_of(const std::string& name, const Frame& frame, bool from_bus) {
    return from_bus ? FrameKey{name, true, frame.stream_id, frame.sequence}
                    : FrameKey{name, false, frame.frame_id, frame.capture_ns};
  }

  void fill();
  void note(const TensorInfo& tensor);

  std::unique_ptr<LogReader> reader_;
  RunningRig first_rig_;
  std::deque<LogRecord> upcoming_;
  RecentMap<uint64_t, RunningRig> rigs_{kRecordsAhead};
  RecentMap<uint64_t, bool> used_runs_{kRecordsAhead};
  RecentMap<FrameKey, LoggedFrame> frames_{kRecordsBehind};
  RecentMap<FrameKey, FrameUse> used_for_frame_{4 * kRecordsAhead};
  RecentMap<CalibrationKey, KnownCalibration> calibrations_{kRecordsBehind};
};

}  // namespace camwarp
