#include "selfdrive/sources/bus_feed.h"

#include "msgs/frames.h"

namespace camwarp {
namespace {

class BusFeed : public FrameFeed {
 public:
  BusFeed(const Bus& bus, std::string_view name) : subscriber_(bus, name, {.is_daemon = true}) {}

  int fd() const override { return subscriber_.fd(); }

  std::optional<Frame> next(int64_t /*now_ns*/) override { return subscriber_.next(); }

  std::span<const Calibration> new_calibrations() const override { return subscriber_.new_calibrations(); }
  std::optional<FramePromise> take_promise() override { return subscriber_.take_promise(); }
  void acknowledge(const FrameInfo& frame) override { subscriber_.acknowledge(frame); }
  bool ended() const override { return subscriber_.ended(); }
  bool has_publisher() const override { return subscriber_.has_publisher(); }
  bool has_new_publisher() const override { return subscriber_.has_new_publisher(); }
  const StreamCounts& counts() const override { return subscriber_.counts(); }

 private:
  FrameSubscriber subscriber_;
};

}  // namespace

std::unique_ptr<FrameFeed> make_bus_feed(const Bus& bus, std::string_view name) {
  return std::make_unique<BusFeed>(bus, name);
}

}  // namespace camwarp
