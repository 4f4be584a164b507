#pragma once

#include <string_view>

#include "selfdrive/pipeline/renderer.h"
#include "selfdrive/recordings/cwlog/recorded_tensors.h"

namespace camwarp {

// Makes each tensor of a log again, from the frames and calibrations that it names, and compares the hashes.
class RebuiltTensors {
 public:
  struct Tally {
    int64_t matched = 0;
    int64_t differed = 0;
    int64_t unverifiable = 0;  // A frame or calibration of theirs is not in the log.
  };

  RebuiltTensors(const RecordingOptions& options, std::string_view backend);

  // The next tensor that could be rebuilt, whether it matched or not. False at the end.
  [[nodiscard]] bool next(Tensor& tensor);

  const std::map<std::string, Tally>& tallies() const { return tallies_; }
  const Rig& first_rig() const { return first_rig_; }
  const Backend& backend() const { return *backend_; }

 private:
  struct UnpackedFrame {
    LogBlob blob;
    Frame frame;
  };

  bool use_rig(uint64_t run_id);
  bool rebuild(Tensor& tensor);
  const Frame* find_frame(int source, const TensorSource& wanted);

  RecordedTensors recorded_;
  Rig first_rig_;
  std::unique_ptr<Backend> backend_;
  std::optional<uint64_t> run_id_;
  std::unique_ptr<Rig> rig_;
  std::unique_ptr<TensorRenderer> renderer_;
  std::map<std::string, Tally> tallies_;

  std::deque<std::shared_ptr<UnpackedFrame>> unpacked_;  // History asks for a frame several times.
  size_t unpacked_bytes_ = 0;
  std::vector<std::shared_ptr<UnpackedFrame>> lent_;  // To the renderer, for one history entry.
  int lent_history_ = 0;
};

}  // namespace camwarp
