#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "common/frame.h"
#include "msgs/messages.h"
#include "msgs/stream.h"

namespace [[gnu::visibility("default")]] camwarp {

struct FramePublisherOptions {
  // A frame stays readable for `slots` - 1 frame periods.
  int slots = 8;
  // Marks the frames, so that the daemon takes each in order. Call wait_for_room() before each begin().
  bool lossless = false;
  // The frames are from a recording, whose times and stills say nothing of a camera's health. `lossless` implies it.
  bool replayed = false;
  // Sends the pixels in the messages and makes no ring.
  bool send_inline = false;
  // The caller's own buffers as the slots, each a dma-buf or a memfd sealed against shrinking. They are duplicated.
  std::vector<int> slot_fds;
};

// Publishes one camera's frames (or a frame that several cameras are tiles of).
class FramePublisher {
 public:
  // Throws InputError for a bad name or layout, or if `name` already has a publisher.
  FramePublisher(const Bus& bus, std::string_view name, const FrameLayout& layout,
                 const FramePublisherOptions& options = {});
  FramePublisher(FramePublisher&&) noexcept;
  ~FramePublisher();

  // Withdraws the oldest frame and returns its slot to fill: layout.end() bytes, page-aligned. Never waits.
  std::span<uint8_t> begin();
  // Publishes the slot from begin(). Of `info`, the id, the two times and `incomplete` are used. Never waits.
  void publish(const FrameInfo& info);

  // With `slot_fds`: withdraw a slot before handing it to the hardware, and publish it once it is filled.
  void withdraw_slot(int slot);
  void publish_slot(int slot, const FrameInfo& info);

  // Begins a new stream in a new ring, for a camera that has restarted or changed its layout. Readers stay connected,
  // and attached calibrations stay. Frames that are still unread may be lost: see wait_until_read().
  void restart(const FrameLayout& layout, std::span<const int> slot_fds = {});
  // Lossless: says that no frame captured before this time follows, so that the frames of other cameras need not wait
  // for one. It holds until the next frame or promise. Never waits.
  void promise_nothing_before(int64_t capture_ns);

  // Sends `calibration` with every frame from now on, in place of an earlier one for its camera. The daemon then has
  // it exactly at the next frame, which is what a replay needs. It ends with this publisher. Returns its id.
  uint64_t attach_calibration(const Calibration& calibration);
  // Likewise, to put the camera back to its pose in the rig, which tensors name as calibration 0.
  void attach_rig_pose(std::string_view camera);

  // True once a daemon is subscribed, and so is every reader of all frames that has been started.
  [[nodiscard]] bool wait_for_daemon(Timeout timeout);
  // Lossless: true once, besides, they have all finished with the slot that begin() would take.
  [[nodiscard]] bool wait_for_room(Timeout timeout);
  // Lossless: true once they have finished with every frame.
  [[nodiscard]] bool wait_until_read(Timeout timeout);
  // Marks the end of the stream. True once those readers have seen it and, if lossless, finished with every frame.
  // May be called again to go on waiting.
  [[nodiscard]] bool finish(Timeout timeout);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

struct FrameSubscriberOptions {
  Delivery delivery = Delivery::kNewest;
  // The reader that publishers wait for. It takes lossless frames as kEvery does, and others as `delivery` says.
  bool is_daemon = false;
};

// Follows a stream through its publisher's starts and restarts. No publisher, however broken, can block it.
class FrameSubscriber {
 public:
  FrameSubscriber(const Bus& bus, std::string_view name, const FrameSubscriberOptions& options = {});
  FrameSubscriber(FrameSubscriber&&) noexcept;
  ~FrameSubscriber();

  // For poll(): readable for as long as next() has work to do.
  int fd() const;
  // A frame that was intact a moment ago. Age and `incomplete` are the caller's to judge.
  std::optional<Frame> next(Timeout timeout = {});
  // Whether that frame is the first from a publisher other than the last frame's. That one's ring stays mapped until
  // the next call of next(), which leaves time for Backend::forget_buffers().
  bool restarted() const;
  // Calibrations that came with the frame that next() just returned and not with the one before. Apply them first.
  std::span<const Calibration> new_calibrations() const;
  // The latest promise_nothing_before() that next() has come to, once. It follows the last frame that next() returned.
  std::optional<FramePromise> take_promise();
  // Lets a lossless publisher reuse the slots of this frame and all before it. kEvery readers and the daemon must
  // call it for each frame, used or dropped; they may hold `slots` - 1 frames before they do.
  void acknowledge(const FrameInfo& frame);

  // next() has come to the end of the stream. A later frame clears it.
  bool ended() const;
  // Whether a publisher holds the stream at this moment.
  bool has_publisher() const;
  // Whether that is another than the one last heard from, so that ended() speaks of its predecessor.
  bool has_new_publisher() const;
  const StreamCounts& counts() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace camwarp
