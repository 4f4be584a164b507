// Publishes 64x32 frames as "cam", losslessly, from real dma-bufs that it gets from a DRM device such as vgem. Every
// byte of a frame is its id. Prints what the output "copy" makes of each.
//
//   dma_buf_camera DEVICE FRAMES begin|slots
//
// `begin` lets the library fill the slots. `slots` hands them over read-only and fills them behind its back, as a V4L2
// camera would.

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>

#include "common/error.h"
#include "common/fd.h"
#include "msgs/frames.h"
#include "msgs/tensors.h"

namespace camwarp {
namespace {

constexpr int kSlots = 3;
constexpr Timeout kPatience{60'000};
const FrameLayout kLayout = FrameLayout::packed({64, 32});

// The kernel's drm_mode_create_dumb, drm_mode_map_dumb and drm_prime_handle, whose headers come only with libdrm.
struct DumbBuffer {
  uint32_t height, width, bits_per_pixel, flags, handle, pitch;
  uint64_t size;
};
struct DumbPlace {
  uint32_t handle, padding;
  uint64_t offset;
};
struct PrimeHandle {
  uint32_t handle, flags;
  int32_t fd;
};

struct Slot {
  UniqueFd fd;
  uint8_t* pixels;  // Mapped through the device, until the process ends.
};

Slot new_slot(int device, bool writable) {
  DumbBuffer buffer{.height = 48, .width = 64, .bits_per_pixel = 8};
  if (::ioctl(device, _IOWR('d', 0xB2, DumbBuffer), &buffer) != 0) throw_errno("cannot allocate a buffer");
  DumbPlace place{buffer.handle};
  PrimeHandle prime{buffer.handle, static_cast<uint32_t>(O_CLOEXEC | (writable ? O_RDWR : 0))};
  if (::ioctl(device, _IOWR('d', 0xB3, DumbPlace), &place) != 0 ||
      ::ioctl(device, _IOWR('d', 0x2D, PrimeHandle), &prime) != 0) {
    throw_errno("cannot export a buffer");
  }
  void* pixels = ::mmap(nullptr, buffer.size, PROT_WRITE, MAP_SHARED, device, static_cast<off_t>(place.offset));
  if (pixels == MAP_FAILED) throw_errno("cannot map a buffer");
  return {UniqueFd(prime.fd), static_cast<uint8_t*>(pixels)};
}

int publish(const char* device_path, int frames, bool by_begin) {
  const UniqueFd device(::open(device_path, O_RDWR | O_CLOEXEC));
  std::vector<Slot> slots;
  FramePublisherOptions options{.lossless = true};
  for (int i = 0; i < kSlots; ++i)
    options.slot_fds.push_back(slots.emplace_back(new_slot(device.get(), by_begin)).fd.get());

  TensorSubscriber consumer(Bus(), "copy", {.delivery = Delivery::kEvery});
  Tensor tensor;
  FramePublisher camera(Bus(), "cam", kLayout, options);
  for (int id = 0; id < frames; ++id) {
    if (!camera.wait_for_room(kPatience)) return 1;
    const FrameInfo info{.frame_id = static_cast<uint64_t>(id), .capture_ns = id};
    if (by_begin) {
      std::ranges::fill(camera.begin(), id);
      camera.publish(info);
    } else {
      camera.withdraw_slot(id % kSlots);
      std::fill_n(slots[id % kSlots].pixels, kLayout.end(), id);
      camera.publish_slot(id % kSlots, info);
    }
    while (!consumer.receive(tensor, kPatience)) {
      if (!consumer.ended()) return 1;  // That would be the end of an earlier run.
    }
    const auto [least, most] = std::ranges::minmax(tensor.bytes);
    fmt::print("frame {} has bytes {} to {}\n", tensor.info.sources.at(0).frame_id, least, most);
  }
  return camera.finish(kPatience) ? 0 : 1;
}

}  // namespace
}  // namespace camwarp

int main(int argc, char** argv) {
  return camwarp::run_main("dma_buf_camera", [&] {
    if (argc != 4) camwarp::refuse("wrong arguments");
    return camwarp::publish(argv[1], std::stoi(argv[2]), std::string_view(argv[3]) == "begin");
  });
}
