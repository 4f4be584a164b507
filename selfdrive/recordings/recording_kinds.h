#pragma once

// What open_recording() is made of.

#include <functional>

#include "selfdrive/recordings/recording.h"
#include "selfdrive/recordings/start.h"
#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// These two play from the beginning; `start`, `frames` and `loop` are left to the wrappers below.
std::unique_ptr<Recording> open_file_recording(const RecordingOptions& options);
std::unique_ptr<Recording> open_log_recording(const RecordingOptions& options);
// A route finds `segment` and `start` itself, so that it need not decode all that comes before.
std::unique_ptr<Recording> open_route_recording(const RecordingOptions& options);

// Marks the frames before `start` as warm-up.
std::unique_ptr<Recording> from_start(std::unique_ptr<Recording> recording, Start start);
// Ends each source after that many frames, warm-up aside.
std::unique_ptr<Recording> first_frames(std::unique_ptr<Recording> recording, int64_t frames);
// Plays what `open` returns over and over.
std::unique_ptr<Recording> looped(std::function<std::unique_ptr<Recording>()> open);

// The rig that `options` name, if they name one.
std::optional<Rig> given_rig(const RecordingOptions& options);
VideoOptions video_options(const Rig& rig, int source, const RecordingOptions& options);

// Passes everything on to another recording.
class RecordingWrapper : public Recording {
 public:
  explicit RecordingWrapper(std::unique_ptr<Recording> inner) : inner_(std::move(inner)) {}

  const Rig& rig() const override { return inner_->rig(); }
  std::vector<int> sources() const override { return inner_->sources(); }
  std::optional<int64_t> expected_frames() const override { return inner_->expected_frames(); }
  int64_t period_ns() const override { return inner_->period_ns(); }
  bool is_live() const override { return inner_->is_live(); }
  const Problems& problems() const override { return inner_->problems(); }
  void cancel() override { inner_->cancel(); }

 protected:
  Recording& inner() { return *inner_; }

 private:
  std::unique_ptr<Recording> inner_;
};

}  // namespace camwarp
