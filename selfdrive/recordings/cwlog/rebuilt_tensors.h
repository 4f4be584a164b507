#pragma once

#include <string_view>

#include "selfdrive/pipeline/renderer.h"
#include "selfdrive/recordings/cwlog/recorded_tensors.h"

namespace camwarp {

// Makes each tensor of a log again, from the frames and calibrations that it names, and compares the hashes.
class RebuiltTensors final : public RecordedTensors {
 public:
  struct Tally {
    int64_t matched = 0;
    int64_t differed = 0;
    int64_t unverifiable = 0;  // A frame or calibration of theirs is not in the log.
  };

  RebuiltTensors(const RecordingOptions& options, std::string_view backend);

  // The next tensor that could be rebuilt, whether it matched or not. False at the end.
  [[nodiscard]] bool next(Tensor& tensor) override;
  std::string why_none() const override { return "none could be rebuilt"; }

  const std::map<std::string, Tally>& tallies() const { return tallies_; }
  const Backend& backend() const { return *backend_; }

 private:
  struct UnpackedFrame {
    LogBlob blob;
    Frame frame;
  };

  bool rebuild(Tensor& tensor);
  const Frame* find_frame(int source, const TensorSource& wanted);

  std::unique_ptr<Backend> backend_;
  std::shared_ptr<const Rig> renderer_rig_;
  std::unique_ptr<TensorRenderer> renderer_;
  std::map<std::string, Tally> tallies_;

  std::deque<std::shared_ptr<UnpackedFrame>> unpacked_;  // History asks for a frame several times.
  size_t unpacked_bytes_ = 0;
  std::vector<std::shared_ptr<UnpackedFrame>> lent_;  // To the renderer, for one history entry.
  int lent_history_ = 0;
};

}  // namespace camwarp
