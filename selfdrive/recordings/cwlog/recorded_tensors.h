#pragma once

#include <map>

#include "msgs/tensors.h"
#include "selfdrive/recordings/cwlog/log_window.h"
#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/start.h"

namespace camwarp {

// The tensors that a log holds, which are the very ones that the daemon published.
class RecordedTensors {
 public:
  // Uses `path`, and `start` and `frames`, which here count the tensors of each output. Throws InputError for the
  // options that only frames can obey.
  explicit RecordedTensors(const RecordingOptions& options);

  // False at the end. Damaged tensors are reported and passed over.
  [[nodiscard]] bool next(Tensor& tensor);
  // The same without reading the bytes.
  std::optional<LoggedTensor> next_record();

  LogWindow& log() { return log_; }

 private:
  struct Output {
    size_t index;
    int64_t taken = 0;
  };

  bool is_done() const;

  LogWindow log_;
  StartFinder start_;
  WholeSets sets_;
  int64_t max_count_;
  std::map<std::string, Output> outputs_;
  uint64_t unrecorded_ = 0;
  bool rig_changed_ = false;
  bool change_reported_ = false;
};

// Whether `path` is a camwarp log that was recorded without --with-frames.
bool is_log_without_frames(const std::string& path);

}  // namespace camwarp
