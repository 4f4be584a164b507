// ZeroMQ accepts connections on its own thread, offers no say in that, and aborts the process if accept() runs out of
// descriptors on a Unix socket. So this file takes the place of the C library's accept().

#include "selfdrive/daemon/descriptor_guard.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <string_view>

namespace camwarp {
namespace {

// A ring of the most slots, and some to spare.
constexpr rlim_t kMostReserved = 128;
constexpr useconds_t kFullPauseUs = 1000;

std::atomic<bool> is_guarding = false;
std::atomic<uint64_t> turned_away = 0;

// How much of the reserve a connection to this listener must leave.
rlim_t share_to_leave(int listener, rlim_t reserved) {
  sockaddr_un address{};
  socklen_t length = sizeof address;
  ::getsockname(listener, reinterpret_cast<sockaddr*>(&address), &length);
  const std::string_view path(address.sun_path, ::strnlen(address.sun_path, sizeof address.sun_path));
  if (path.ends_with(".ring")) return 0;  // It is closed again at once.
  // `camwarp status` must still be able to tell what is wrong.
  return path.ends_with("/status.sock") || path.ends_with("/calibration.sock") ? reserved / 2 : reserved;
}

int guarded_accept(int listener, sockaddr* address, socklen_t* length, int flags) {
  const auto fd = static_cast<int>(::syscall(SYS_accept4, listener, address, length, flags));
  if (!is_guarding || (fd < 0 && errno != EMFILE)) return fd;
  if (fd < 0) {
    ::usleep(kFullPauseUs);  // The listener stays readable.
  } else {
    // Descriptors are given out lowest first, so all below this one are in use.
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    const rlim_t left = limit.rlim_cur - static_cast<rlim_t>(fd) - 1;
    const rlim_t reserved = std::min(limit.rlim_cur / 4, kMostReserved);
    if (left >= reserved || left >= share_to_leave(listener, reserved)) return fd;
    ::close(fd);
  }
  ++turned_away;
  errno = ECONNABORTED;
  return -1;
}

}  // namespace

void guard_descriptors() {
  if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &limit);
  }
  is_guarding = true;
}

uint64_t connections_turned_away() { return turned_away; }

}  // namespace camwarp

extern "C" [[gnu::visibility("default")]] int accept4(int fd, sockaddr* addr, socklen_t* addr_len, int flags) {
  return camwarp::guarded_accept(fd, addr, addr_len, flags);
}

extern "C" [[gnu::visibility("default")]] int accept(int fd, sockaddr* addr, socklen_t* addr_len) {
  return camwarp::guarded_accept(fd, addr, addr_len, 0);
}
