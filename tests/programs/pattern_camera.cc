// Publishes TestPattern frames, with faults on request. Cameras of one rate capture at the same instants.

#include <unistd.h>

#include <thread>

#include "common/clock.h"
#include "common/error.h"
#include "common/flags.h"
#include "msgs/frames.h"
#include "tests/programs/test_pattern.h"

namespace camwarp {
namespace {

int run(int argc, char** argv) {
  std::string bus, name, fault;
  int width = 64, height = 32, padding = 0, slots = 8, rate = 100;
  int64_t frames = INT64_MAX;
  bool lossless = false, still = false;
  Flags flags("pattern_camera", "A camera for tests.");
  flags.add("--bus", "DIR", &bus, "");
  flags.add("--name", "NAME", &name, "");
  flags.add("--width", "N", &width, "");
  flags.add("--height", "N", &height, "");
  flags.add("--padding", "N", &padding, "Bytes after each row");
  flags.add("--slots", "N", &slots, "");
  flags.add("--rate", "HZ", &rate, "0: as fast as it can");
  flags.add("--frames", "N", &frames, "");
  flags.add("--lossless", "", &lossless, "Capture times count from 0, and nothing sleeps");
  flags.add("--still", "", &still, "Always the same picture");
  flags.add("--fault", "NAME", &fault, "same_id, twice, time_back, incomplete or fork");
  if (!flags.parse(argc, argv)) return 0;

  const auto stride = static_cast<size_t>(width) + padding;
  const FrameLayout layout{.size = {width, height}, .planes = {{{0, stride}, {stride * height, stride}}}};
  FramePublisher publisher(Bus(bus), name, layout, {.slots = slots, .lossless = lossless});
  while (fault == "fork" && !publisher.wait_for_daemon(Timeout(1000))) {
  }
  const int64_t period_ns = rate > 0 ? kNsPerSecond / rate : 1;
  FrameInfo info;
  for (int64_t index = 0; index < frames; ++index) {
    while (lossless && !publisher.wait_for_room(Timeout(1000))) {
    }
    const int64_t capture_ns = lossless ? index * period_ns : (boottime_ns() / period_ns + 1) * period_ns;
    if (!lossless) std::this_thread::sleep_for(std::chrono::nanoseconds(capture_ns - boottime_ns()));
    if (fault != "twice" || index % 2 == 0) {
      info = {.frame_id = fault == "same_id" ? 7 : static_cast<uint64_t>(index),
              .capture_ns = capture_ns - (fault == "time_back" ? index / 10 * kNsPerSecond : 0),
              .incomplete = fault == "incomplete"};
    }
    const TestPattern pattern(name, still ? 0 : info.frame_id, still ? 0 : info.capture_ns);
    uint8_t* pixels = publisher.begin().data();
    // The pattern repeats every 256 columns, and each row is the first one shifted.
    std::vector<uint8_t> line(width + 256);
    for (size_t x = 0; x < line.size(); ++x) line[x] = pattern.at(x, 0);
    constexpr size_t kShiftPerRow = 173;  // 3 * 173 = 7 (mod 256)
    for (size_t row = 0; row < static_cast<size_t>(height) * 3 / 2; ++row) {
      std::copy_n(&line[row * kShiftPerRow % 256], width, pixels + row * stride);
    }
    publisher.publish(info);
    // The child lives until its standard input closes.
    if (char byte = 0; fault == "fork" && index == 5 && ::fork() == 0)
      ::_exit(::read(STDIN_FILENO, &byte, 1) == 0 ? 0 : 1);
  }
  while (!publisher.finish(Timeout(1000))) {
  }
  return 0;
}

}  // namespace
}  // namespace camwarp

int main(int argc, char** argv) {
  return camwarp::run_main("pattern_camera", [&] { return camwarp::run(argc, argv); });
}
