#include "msgs/internal/fork_guard.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <mutex>
#include <string_view>
#include <vector>

namespace camwarp {
namespace {

struct Claims {
  std::mutex mutex;  // Held across fork().
  std::vector<int> fds;
  std::vector<std::string> path_prefixes;
};

Claims& claims();

bool is_on_a_bus(int fd) {
  for (const auto name_of : {::getsockname, ::getpeername}) {
    sockaddr_un address{};
    socklen_t length = sizeof address;
    if (name_of(fd, reinterpret_cast<sockaddr*>(&address), &length) != 0 || address.sun_family != AF_UNIX) return false;
    const std::string_view path(address.sun_path, ::strnlen(address.sun_path, sizeof address.sun_path));
    const auto begins = [&](const std::string& prefix) { return path.starts_with(prefix); };
    if (std::ranges::any_of(claims().path_prefixes, begins)) return true;
  }
  return false;
}

// Allocates nothing, as befits the child of a process with threads.
template <typename Visit>
void for_each_open_fd(Visit visit) {
  const UniqueFd folder(::open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) std::array<char, 4096> entries;
  for (ssize_t filled = 0; (filled = ::getdents64(folder.get(), entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < filled;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      const char* name = entry->d_name;
      if (int fd = 0; std::from_chars(name, name + std::strlen(name), fd).ec == std::errc()) visit(fd);
      at += entry->d_reclen;
    }
  }
}

// The numbers stay taken, since objects that the child has inherited may yet close them.
void let_go_in_child() {
  const int cause = errno;
  const UniqueFd nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : claims().fds) ::dup3(nothing.get(), fd, O_CLOEXEC);
  for_each_open_fd([&](int fd) {
    if (is_on_a_bus(fd)) ::dup3(nothing.get(), fd, O_CLOEXEC);
  });
  claims().mutex.unlock();
  errno = cause;
}

// Never destroyed: a fork, or a stream's end, may come while the process exits.
Claims& claims() {
  static auto* const all = new Claims;
  return *all;
}

std::unique_lock<std::mutex> lock_claims() {
  Claims& all = claims();
  [[maybe_unused]] static const int registered =
      ::pthread_atfork([] { claims().mutex.lock(); }, [] { claims().mutex.unlock(); }, let_go_in_child);
  return std::unique_lock(all.mutex);
}

}  // namespace

UnforkedFd::UnforkedFd(const std::function<UniqueFd()>& open) {
  const auto lock = lock_claims();
  fd_ = open();
  claims().fds.push_back(fd_.get());
}

UnforkedFd::~UnforkedFd() {
  if (!fd_) return;
  const auto lock = lock_claims();
  std::erase(claims().fds, fd_.get());
  fd_ = {};
}

void drop_sockets_in_children(const std::string& path_prefix) {
  const auto lock = lock_claims();
  std::vector<std::string>& known = claims().path_prefixes;
  if (std::ranges::count(known, path_prefix) == 0) known.push_back(path_prefix);
}

}  // namespace camwarp
