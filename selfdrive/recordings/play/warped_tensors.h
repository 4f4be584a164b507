#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/tensor_reader.h"

namespace camwarp {

// A recording, run through the daemon's pipeline with no frame dropped. Decoding runs ahead on a thread of its own.
//
//   WarpedTensors run(open_recording(options));
//   for (Tensor tensor; run.next(tensor);) use(tensor.info, tensor.bytes);
class WarpedTensors final : public TensorReader {
 public:
  // `backend` is as open_backend() takes it; all give the same bytes.
  explicit WarpedTensors(std::unique_ptr<Recording> recording, std::string_view backend = "cpu");
  ~WarpedTensors() override;

  // The tensors of one set follow each other.
  [[nodiscard]] bool next(Tensor& tensor) override;
  const Rig& rig() const override;
  bool rig_may_change() const override;
  std::vector<std::filesystem::path> files() const override;
  const Problems& problems() const override;
  // In frames, of all sources, without the warm-up.
  Headway headway() const override;
  std::vector<DroppedFrames> dropped() const override;
  std::string why_none() const override;

  // The whole frame behind one of the latest tensor's sources whose `history` is 0, else null. Valid until next().
  const Frame* frame_of(const TensorSource& source) const;
  const Recording& recording() const;
  std::string backend_name() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace camwarp
