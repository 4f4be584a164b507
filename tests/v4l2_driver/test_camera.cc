// A stand-in for a 64x48 YUYV webcam, to be preloaded. It answers V4L2's calls on whichever device they are made.
// Frame n, taken at n / rate, has luma x + y + n, U 100 and V 200. If $TEST_CAMERA_JPEG names a file, the camera is on
// a slow cable: YUYV runs at 5 Hz, and MJPEG sends that file, every fifth time cut short. The kernel's vivid has no
// MJPEG. With $TEST_CAMERA_ONLY, a fourcc, the real driver answers, and lists that format alone.

#include <linux/videodev2.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <deque>
#include <fstream>
#include <iterator>
#include <vector>

namespace {

constexpr uint32_t kWidth = 64, kHeight = 48, kFrameBytes = kWidth * kHeight * 2;
constexpr uint32_t kBuffers = 16, kBufferSpacing = 1 << 16;

std::deque<uint32_t> queued;
v4l2_fract period_s{1, 30};
uint32_t frame_count = 0;
uint32_t fourcc = V4L2_PIX_FMT_YUYV;
bool has_just_sent = false;
const char* const jpeg_path = std::getenv("TEST_CAMERA_JPEG");
const char* const only_fourcc = std::getenv("TEST_CAMERA_ONLY");

int fail(int error) {
  errno = error;
  return -1;
}

uint64_t monotonic_us() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec * 1'000'000 + now.tv_nsec / 1000);
}

// From here on the device is plain memory, which the caller can map.
int make_buffers(int fd, v4l2_requestbuffers& request) {
  request.count = kBuffers;
  const int memory = ::memfd_create("camera", MFD_CLOEXEC);
  if (::ftruncate(memory, off_t{kBuffers} * kBufferSpacing) != 0 || ::dup2(memory, fd) < 0) return -1;
  return ::close(memory);
}

std::vector<uint8_t> picture() {
  if (fourcc == V4L2_PIX_FMT_MJPEG) {
    std::ifstream file(jpeg_path, std::ios::binary);
    std::vector<uint8_t> jpeg(std::istreambuf_iterator<char>(file), {});
    if (frame_count % 5 == 4) jpeg.resize(jpeg.size() / 2);
    return jpeg;
  }
  std::vector<uint8_t> pixels(kFrameBytes);
  for (size_t pixel = 0; pixel < pixels.size() / 2; ++pixel) {
    pixels[2 * pixel] = static_cast<uint8_t>(pixel % kWidth + pixel / kWidth + frame_count);
    pixels[2 * pixel + 1] = pixel % 2 == 0 ? 100 : 200;
  }
  return pixels;
}

// No frame is ever waiting behind another.
int capture(int fd, v4l2_buffer& buffer) {
  has_just_sent = !has_just_sent && !queued.empty();
  if (!has_just_sent) return fail(EAGAIN);
  const uint64_t period_us = uint64_t{1'000'000} * period_s.numerator / period_s.denominator;
  ::usleep(static_cast<useconds_t>(period_us));
  const std::vector<uint8_t> bytes = picture();
  static const uint64_t first_us = monotonic_us();
  const uint64_t time_us = first_us + frame_count * period_us;
  buffer.index = queued.front();
  buffer.bytesused = static_cast<uint32_t>(bytes.size());
  buffer.flags = V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC;
  buffer.sequence = frame_count++;
  buffer.timestamp = {static_cast<time_t>(time_us / 1'000'000), static_cast<suseconds_t>(time_us % 1'000'000)};
  queued.pop_front();
  return ::pwrite(fd, bytes.data(), bytes.size(), off_t{buffer.index} * kBufferSpacing) < 0 ? -1 : 0;
}

int answer(int fd, uint32_t request, void* argument) {
  switch (request) {
    case VIDIOC_QUERYCAP:
      *static_cast<v4l2_capability*>(argument) = {.capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING};
      return 0;
    case VIDIOC_ENUM_FMT: {
      auto& entry = *static_cast<v4l2_fmtdesc*>(argument);
      entry.pixelformat = entry.index == 0 ? V4L2_PIX_FMT_YUYV : V4L2_PIX_FMT_MJPEG;
      return entry.index < (jpeg_path != nullptr ? 2U : 1U) ? 0 : fail(EINVAL);
    }
    case VIDIOC_S_FMT: {  // As drivers do, it gives the size that it has, whatever was asked for.
      v4l2_pix_format& format = static_cast<v4l2_format*>(argument)->fmt.pix;
      fourcc = format.pixelformat;
      format = {kWidth, kHeight, fourcc, V4L2_FIELD_NONE, kWidth * 2, kFrameBytes};
      return 0;
    }
    case VIDIOC_S_PARM: {
      v4l2_fract& asked = static_cast<v4l2_streamparm*>(argument)->parm.capture.timeperframe;
      if (jpeg_path != nullptr && fourcc == V4L2_PIX_FMT_YUYV) asked = {1, 5};
      period_s = asked;
      return 0;
    }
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
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
      return 0;
    default:
      return fail(ENOTTY);
  }
}

int list_one_format(v4l2_fmtdesc& entry) {
  std::memcpy(&entry.pixelformat, only_fourcc, sizeof(entry.pixelformat));
  return entry.index == 0 ? 0 : fail(EINVAL);
}

}  // namespace

extern "C" int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (only_fourcc == nullptr && _IOC_TYPE(request) == 'V') return answer(fd, static_cast<uint32_t>(request), argument);
  if (request == VIDIOC_ENUM_FMT) return list_one_format(*static_cast<v4l2_fmtdesc*>(argument));
  return static_cast<int>(::syscall(SYS_ioctl, fd, request, argument));
}
