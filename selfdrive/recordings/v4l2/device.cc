#include "selfdrive/recordings/v4l2/device.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <system_error>

namespace camwarp {
namespace {

std::string errno_text() { return std::generic_category().message(errno); }

}  // namespace

V4l2Device::V4l2Device(std::string path)
    : path_(std::move(path)), fd_(::open(path_.c_str(), O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)) {
  if (!fd_) {
    // Permissions too may pass: udev sets them a moment after the node appears.
    const char* advice = errno == EACCES ? "Join the group that owns it, usually `video`."
                                         : "`v4l2-ctl --list-devices` lists the cameras.";
    throw V4l2Unavailable(fmt::format("cannot open {}: {}. {}", path_, errno_text(), advice));
  }
  v4l2_capability about{};
  if (!ask(VIDIOC_QUERYCAP, &about)) refuse("{} is not a V4L2 camera", path_);
  const uint32_t able = (about.capabilities & V4L2_CAP_DEVICE_CAPS) != 0 ? about.device_caps : about.capabilities;
  if ((able & (V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_VIDEO_CAPTURE_MPLANE)) == 0 || (able & V4L2_CAP_STREAMING) == 0) {
    refuse("{} is a V4L2 device that captures no video. A camera often has several; try the one before it.", path_);
  }
  if ((able & V4L2_CAP_VIDEO_CAPTURE) == 0) type_ = V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE;
}

bool V4l2Device::ask(unsigned long request, void* argument) const {
  while (::ioctl(fd(), request, argument) != 0) {
    if (errno == ENODEV || errno == ENXIO) throw V4l2Unavailable(fmt::format("{} was unplugged", path_));
    if (errno == EBUSY) throw V4l2Unavailable(fmt::format("{} is in use by another program", path_));
    if (errno != EINTR) return false;
  }
  return true;
}

void V4l2Device::demand(unsigned long request, void* argument, std::string_view action) const {
  if (ask(request, argument)) return;
  const char* advice = errno == ENOSPC ? ". Its USB controller has too little bandwidth left." : "";
  throw V4l2Unavailable(fmt::format("{} cannot {}: {}{}", path_, action, errno_text(), advice));
}

}  // namespace camwarp
