#pragma once

#include <gst/video/video.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "msgs/frames.h"
#include "selfdrive/bridges/gstreamer/slots.h"

namespace camwarp {

struct SinkSettings {
  std::string camera;
  std::string bus;
  int slots = 8;
  bool lossless = false;
};

// The formats that SinkStream takes, as a list in caps.
std::string sink_formats();

// The buffers of one set of caps, as one stream on the bus. It belongs to the streaming thread.
class SinkStream {
 public:
  // Throws InputError for caps whose colours would be misread. `is_live`: they do not come from a recording.
  SinkStream(const SinkSettings& settings, const GstCaps* caps, bool is_live);
  SinkStream(const SinkStream&) = delete;
  ~SinkStream();

  const GstVideoInfo& video() const { return video_; }
  FramePublisher& publisher() { return publisher_; }
  // For upstream to fill. Null in a lossless stream, whose slots must be used in turn.
  const std::shared_ptr<Slots>& slots() const { return slots_; }

  // Publishes the buffer where it lies if that is a slot, and otherwise a copy. Says whether it had to copy.
  bool publish(GstBuffer* buffer, const FrameInfo& info);

 private:
  struct Unref {
    void operator()(GstBuffer* buffer) const { gst_buffer_unref(buffer); }
  };
  struct Published {
    int slot;
    // Null for a copy. While we hold it, no other branch of a tee can write to it, and the pool cannot reuse it.
    std::unique_ptr<GstBuffer, Unref> buffer;
  };

  std::optional<int> slot_of(const GstVideoFrame& frame) const;
  void copy(const GstVideoFrame& frame, std::span<uint8_t> slot) const;
  void withdraw_oldest();

  GstVideoInfo video_;
  FrameLayout layout_;
  size_t most_published_;
  std::shared_ptr<Slots> slots_;
  FramePublisher publisher_;
  std::vector<Published> published_;  // Oldest first.
};

}  // namespace camwarp
