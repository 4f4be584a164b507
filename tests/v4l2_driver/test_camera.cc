// A stand-in for a 64x48 YUYV webcam, to be preloaded. It answers V4L2's calls on whichever device they are made.
// Frame n, taken at n / rate, has luma x + y + n, U 100 and V 200.

#include <linux/videodev2.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <deque>

namespace {

constexpr uint32_t kWidth = 64, kHeight = 48, kFrameBytes = kWidth * kHeight * 2;
constexpr uint32_t kBuffers = 16, kBufferSpacing = 1 << 16;

std::deque<uint32_t> queued;
v4l2_fract period_s{1, 30};
uint32_t frame_count = 0;

int fail(int error) {
  errno = error;
  return -1;
}

// From here on the device is plain memory, which the caller can map.
int make_buffers(int fd, v4l2_requestbuffers& request) {
  request.count = kBuffers;
  const int memory = ::memfd_create("camera", MFD_CLOEXEC);
  if (::ftruncate(memory, off_t{kBuffers} * kBufferSpacing) != 0 || ::dup2(memory, fd) < 0) return -1;
  return ::close(memory);
}

int capture(int fd, v4l2_buffer& buffer) {
  if (queued.empty()) return fail(EINVAL);
  const uint64_t period_us = uint64_t{1'000'000} * period_s.numerator / period_s.denominator;
  ::usleep(static_cast<useconds_t>(period_us));
  std::array<uint8_t, kFrameBytes> pixels{};
  for (size_t pixel = 0; pixel < pixels.size() / 2; ++pixel) {
    pixels[2 * pixel] = static_cast<uint8_t>(pixel % kWidth + pixel / kWidth + frame_count);
    pixels[2 * pixel + 1] = pixel % 2 == 0 ? 100 : 200;
  }
  const uint64_t time_us = 5'000'000 + frame_count * period_us;
  buffer.index = queued.front();
  buffer.bytesused = kFrameBytes;
  buffer.sequence = frame_count++;
  buffer.timestamp = {static_cast<time_t>(time_us / 1'000'000), static_cast<suseconds_t>(time_us % 1'000'000)};
  queued.pop_front();
  return ::pwrite(fd, pixels.data(), kFrameBytes, off_t{buffer.index} * kBufferSpacing) == kFrameBytes ? 0 : -1;
}

int answer(int fd, uint32_t request, void* argument) {
  switch (request) {
    case VIDIOC_QUERYCAP:
      *static_cast<v4l2_capability*>(argument) = {.capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING};
      return 0;
    case VIDIOC_G_INPUT:
      *static_cast<int*>(argument) = 0;
      return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:  // As drivers do, it gives what it has, whatever was asked for.
      static_cast<v4l2_format*>(argument)->fmt.pix = {kWidth,          kHeight,    V4L2_PIX_FMT_YUYV,
                                                      V4L2_FIELD_NONE, kWidth * 2, kFrameBytes};
      return 0;
    case VIDIOC_S_PARM:
      period_s = static_cast<v4l2_streamparm*>(argument)->parm.capture.timeperframe;
      return 0;
    case VIDIOC_G_PARM:
      static_cast<v4l2_streamparm*>(argument)->parm.capture = {V4L2_CAP_TIMEPERFRAME, 0, period_s};
      return 0;
    case VIDIOC_REQBUFS:
      return make_buffers(fd, *static_cast<v4l2_requestbuffers*>(argument));
    case VIDIOC_QUERYBUF: {
      auto& buffer = *static_cast<v4l2_buffer*>(argument);
      buffer.length = kFrameBytes;
      buffer.m.offset = buffer.index * kBufferSpacing;
      return 0;
    }
    case VIDIOC_QBUF:
      queued.push_back(static_cast<v4l2_buffer*>(argument)->index);
      return 0;
    case VIDIOC_DQBUF:
      return capture(fd, *static_cast<v4l2_buffer*>(argument));
    case VIDIOC_ENUMINPUT:
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
      return 0;
    default:
      return fail(ENOTTY);
  }
}

}  // namespace

extern "C" int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (_IOC_TYPE(request) == 'V') return answer(fd, static_cast<uint32_t>(request), argument);
  return static_cast<int>(::syscall(SYS_ioctl, fd, request, argument));
}
