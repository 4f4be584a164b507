#pragma once

#include <memory>
#include <string_view>

#include "msgs/tensors.h"
#include "selfdrive/recordings/recording.h"

namespace camwarp {

class Pipeline;

// A recording, run through the daemon's pipeline with no frame dropped. Decoding runs ahead on a thread of its own.
//
//   OfflineRun run(open_recording(options));
//   for (Tensor tensor; run.next(tensor);) use(tensor.info, tensor.bytes);
class OfflineRun {
 public:
  // `backend` is as open_backend() takes it; all give the same bytes.
  explicit OfflineRun(std::unique_ptr<Recording> recording, std::string_view backend = "cpu");
  ~OfflineRun();

  // The next tensor of any output or stack; those of one set follow each other. Reuses the storage that `tensor` had.
  // False at the end, and soon after stop_signalled().
  [[nodiscard]] bool next(Tensor& tensor);

  const Recording& recording() const;
  // For its counts of frames and drops, which include the warm-up.
  const Pipeline& pipeline() const;
  // Frames taken so far, of all sources, without the warm-up.
  int64_t frames() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace camwarp
