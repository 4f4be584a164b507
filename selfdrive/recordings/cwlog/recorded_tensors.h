#pragma once

#include <map>

#include "selfdrive/recordings/cwlog/log_window.h"
#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/tensor_reader.h"

namespace camwarp {

// The tensors that a log holds, which are the very ones that the daemon published.
class RecordedTensors : public TensorReader {
 public:
  // Uses `path`, and `start` and `frames`, which here count the tensors of each output. Throws InputError for the
  // options that only frames can obey.
  explicit RecordedTensors(const RecordingOptions& options);

  // Damaged tensors are reported and passed over.
  [[nodiscard]] bool next(Tensor& tensor) override;
  const Rig& rig() const override { return *rig_; }
  bool rig_may_change() const override { return true; }
  std::vector<std::filesystem::path> files() const override { return log_.reader().files(); }
  const Problems& problems() const override { return log_.reader().problems(); }
  Headway headway() const override { return {"tensor", count_}; }
  std::string why_none() const override { return "the log holds none in that range"; }

  // What rig() was made from.
  const RunningRig& running_rig() const { return running_; }

 protected:
  // next() without reading the bytes.
  std::optional<LoggedTensor> next_record();

  LogWindow log_;
  std::shared_ptr<const Rig> rig_;

 private:
  struct Output {
    size_t index;
    int64_t taken = 0;
  };

  bool is_done() const;
  void follow(const RunningRig& running);

  RunningRig running_;
  std::stop_token stop_;
  StartFinder start_;
  WholeSets sets_;
  int64_t max_count_;
  std::map<std::string, Output> outputs_;
  uint64_t unrecorded_ = 0;
  int64_t count_ = 0;
};

}  // namespace camwarp
