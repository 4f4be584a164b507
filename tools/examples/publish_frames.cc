// A camera: publishes a moving NV12 pattern at 20 Hz, on the bus in $CAMWARP_BUS or the default one.
//
//   publish_frames CAMERA WIDTH HEIGHT [FRAMES]

#include <algorithm>
#include <iostream>
#include <string>
#include <thread>

#include "common/clock.h"
#include "msgs/frames.h"

int main(int argc, char** argv) try {
  using namespace std::chrono_literals;
  if (argc < 4) {
    std::cerr << "Usage: publish_frames CAMERA WIDTH HEIGHT [FRAMES]\n";
    return 2;
  }
  const uint64_t count = argc > 4 ? std::stoull(argv[4]) : UINT64_MAX;
  // A real camera would state its own offset and stride for each plane.
  const auto layout = camwarp::FrameLayout::packed({std::stoi(argv[2]), std::stoi(argv[3])});
  camwarp::FramePublisher camera(camwarp::Bus(), argv[1], layout);

  auto due = std::chrono::steady_clock::now();
  for (uint64_t id = 0; id < count; ++id) {
    std::this_thread::sleep_until(due += 50ms);
    // This is the shared memory that the daemon reads: draw, decode or capture straight into it.
    const std::span<uint8_t> frame = camera.begin();
    for (int y = 0; y < layout.size.height; ++y) {
      std::fill_n(&frame[y * layout.planes[0].stride], layout.size.width, static_cast<uint8_t>(y + 4 * id));
    }
    std::ranges::fill(frame.subspan(layout.planes[1].offset), 128);
    camera.publish({.frame_id = id, .capture_ns = camwarp::boottime_ns()});
  }
  return camera.finish(5s) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "publish_frames: " << error.what() << '\n';
  return 1;
}
