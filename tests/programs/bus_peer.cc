// One end of a frame stream named "cam", as a process that a test can kill or freeze. Every byte of a frame is the
// low byte of its id.
//
//   bus_peer publish BUS PERIOD_US SLOTS
//   bus_peer read BUS     prints a line of counts ten times a second

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "common/clock.h"
#include "common/error.h"
#include "common/json.h"
#include "msgs/frames.h"

namespace camwarp {
namespace {

[[noreturn]] void publish_frames(const Bus& bus, int period_us, int slots) {
  FramePublisher camera(bus, "cam", FrameLayout::packed({640, 480}), {.slots = slots});
  for (uint64_t id = 0;; ++id) {
    const std::span<uint8_t> frame = camera.begin();
    std::memset(frame.data(), static_cast<uint8_t>(id), frame.size());
    camera.publish({.frame_id = id});
    if (period_us > 0) ::usleep(period_us);
  }
}

[[noreturn]] void read_frames(const Bus& bus) {
  FrameSubscriber subscriber(bus, "cam");
  uint64_t good = 0, caught = 0, wrong = 0;
  int64_t most_age_ns = 0;
  std::vector<uint8_t> copy;
  for (int64_t report_ns = 0;;) {
    const int64_t asked_ns = boottime_ns();
    if (const auto frame = subscriber.next(Timeout(50))) {
      most_age_ns = std::max(most_age_ns, asked_ns - frame->info.publish_ns);
      copy.assign(frame->buffer.bytes.begin(),
                  frame->buffer.bytes.begin() + static_cast<ptrdiff_t>(frame->layout.end()));
      const bool intact = frame->intact();
      const bool right = copy[0] == static_cast<uint8_t>(frame->info.frame_id) &&
                         std::memcmp(copy.data(), copy.data() + 1, copy.size() - 1) == 0;
      good += intact && right ? 1 : 0;
      wrong += intact && !right ? 1 : 0;
      caught += !intact && !right ? 1 : 0;
    }
    if (boottime_ns() < report_ns) continue;
    report_ns = boottime_ns() + 100 * kNsPerMs;
    const StreamCounts& counts = subscriber.counts();
    fmt::print("{}\n", json_text({{"good", good},
                                  {"caught", caught},
                                  {"wrong", wrong},
                                  {"most_age_ms", most_age_ns / kNsPerMs},
                                  {"restarts", counts.restarts},
                                  {"malformed", counts.malformed},
                                  {"bad_ring", counts.bad_ring},
                                  {"dropped", counts.dropped()},
                                  {"error", counts.last_error}}));
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace camwarp

int main(int argc, char** argv) {
  return camwarp::run_main("bus_peer", [&]() -> int {
    if (argc == 5) camwarp::publish_frames(camwarp::Bus(argv[2]), std::stoi(argv[3]), std::stoi(argv[4]));
    if (argc == 3) camwarp::read_frames(camwarp::Bus(argv[2]));
    camwarp::refuse("wrong arguments");
  });
}
