#include "selfdrive/sources/frame_feed.h"

#include "msgs/frames.h"
#include "selfdrive/sources/openpilot/vision_feed.h"

namespace camwarp {
namespace {

class BusFeed : public FrameFeed {
 public:
  BusFeed(const Bus& bus, std::string_view name) : subscriber_(bus, name, {.is_daemon = true}) {}

  int fd() const override { return subscriber_.fd(); }

  std::optional<Frame> next(int64_t /*now_ns*/) override { return subscriber_.next(); }

  std::span<const Calibration> new_calibrations() const override { return subscriber_.new_calibrations(); }
  void acknowledge(const FrameInfo& frame) override { subscriber_.acknowledge(frame); }
  bool ended() const override { return subscriber_.ended(); }
  bool has_publisher() const override { return subscriber_.has_publisher(); }
  const StreamCounts& counts() const override { return subscriber_.counts(); }

 private:
  FrameSubscriber subscriber_;
};

}  // namespace

std::unique_ptr<FrameFeed> make_feed(const Bus& bus, const RigSource& source) {
  if (source.visionipc) return openpilot::make_vision_feed(*source.visionipc);
  return std::make_unique<BusFeed>(bus, source.name);
}

}  // namespace camwarp
