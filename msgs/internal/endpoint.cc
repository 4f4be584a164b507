#include "msgs/internal/endpoint.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "common/error.h"

namespace camwarp {
namespace {

constexpr size_t kMaxSocketPath = sizeof(sockaddr_un::sun_path) - 1;
constexpr mode_t kOwnerAndGroup = 0660;

sockaddr_un address_of(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, kMaxSocketPath);
  return address;
}

struct flock byte_range(uint64_t first, uint64_t last) {
  struct flock range{};
  range.l_type = F_WRLCK;
  range.l_whence = SEEK_SET;
  range.l_start = static_cast<off_t>(first);
  range.l_len = static_cast<off_t>(last - first + 1);
  return range;
}

[[noreturn]] void refuse_file(const std::string& path) {
  const int cause = errno;
  refuse("cannot use {}: {}.{}", path, std::strerror(cause),
         cause == EACCES ? " Join the group that owns the bus directory, or choose another with --bus." : "");
}

}  // namespace

void check_name(std::string_view what, std::string_view name) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
  };
  if (name.empty() || !std::ranges::all_of(name, allowed)) {
    refuse("\"{:.80}\" cannot be the name of a{} {}: use letters, digits, _ and -", name, what[0] == 'o' ? "n" : "",
           what);
  }
}

Endpoint::Endpoint(const Bus& bus, std::string_view file_stem) : stem_(bus.directory() / file_stem) {
  if (const std::string longest = inline_path(); longest.size() > kMaxSocketPath) {
    refuse("the socket path {} is {} bytes long, and Linux allows {}. Choose a shorter bus directory with --bus.",
           longest, longest.size(), kMaxSocketPath);
  }
}

Endpoint Endpoint::frames(const Bus& bus, std::string_view name) {
  check_name("camera", name);
  return {bus, fmt::format("frame.{}", name)};
}

Endpoint Endpoint::tensors(const Bus& bus, std::string_view name) {
  check_name("output", name);
  return {bus, fmt::format("tensor.{}", name)};
}

Endpoint Endpoint::status(const Bus& bus) { return {bus, "status"}; }
Endpoint Endpoint::calibrations(const Bus& bus) { return {bus, "calibration"}; }

UniqueFd open_for_group(const std::string& path, int flags) {
  UniqueFd fd(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, kOwnerAndGroup));
  if (!fd) refuse_file(path);
  ::fchmod(fd.get(), kOwnerAndGroup);  // Fails only for another user's file, whose maker has done it.
  return fd;
}

Roster::Roster(const Endpoint& endpoint) : path_(endpoint.lock_path()), fd_([&] { return open_for_group(path_); }) {
  drop_sockets_in_children(endpoint.path_prefix());
}

void Roster::claim_publisher(std::string_view holder) {
  // A predecessor that was killed a moment ago may still be on its way out.
  constexpr useconds_t kPatienceUs = 500'000, kPauseUs = 10'000;
  for (useconds_t waited_us = 0; waited_us < kPatienceUs; waited_us += kPauseUs) {
    struct flock range = byte_range(0, 0);
    if (::fcntl(fd_.get(), F_OFD_SETLK, &range) == 0) return;
    if (errno != EAGAIN && errno != EACCES) throw_errno("cannot lock " + path_);
    ::usleep(kPauseUs);
  }
  refuse("the bus {} already has {}. Stop that one, or choose another bus with --bus.",
         std::filesystem::path(path_).parent_path().string(), holder);
}

bool Roster::has_publisher() const { return find({0, 0}).has_value(); }

void Roster::announce(uint64_t id) {
  struct flock range = byte_range(id, id);
  if (::fcntl(fd_.get(), F_OFD_SETLK, &range) != 0) throw_errno("cannot lock " + path_);
}

void Roster::withdraw(IdRange ids) {
  struct flock range = byte_range(ids.first, ids.last);
  range.l_type = F_UNLCK;
  ::fcntl(fd_.get(), F_OFD_SETLK, &range);
}

std::optional<uint64_t> Roster::find(IdRange ids) const {
  if (ids.first > ids.last) return std::nullopt;
  struct flock range = byte_range(ids.first, ids.last);
  if (::fcntl(fd_.get(), F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK) return std::nullopt;
  return std::max(ids.first, static_cast<uint64_t>(range.l_start));
}

void Roster::announce_stream(uint64_t stream_id) {
  const uint64_t id = kStreamIds.first - 1 + stream_id;
  announce(id);
  if (id > kStreamIds.first) withdraw({kStreamIds.first, id - 1});
  if (id < kStreamIds.last) withdraw({id + 1, kStreamIds.last});
}

uint64_t Roster::stream_id() const { return find(kStreamIds).value_or(kStreamIds.first - 1) - (kStreamIds.first - 1); }

SocketFile::~SocketFile() {
  if (listener_pid_ == ::getpid()) ::unlink(path_.c_str());
}

UniqueFd SocketFile::listen(int type) {
  if (struct stat found{}; ::lstat(path_.c_str(), &found) == 0) {
    if (!S_ISSOCK(found.st_mode)) refuse("{} is in the way of a socket. Move it, or choose another bus.", path_);
    ::unlink(path_.c_str());
  }
  UniqueFd fd(::socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) throw_errno("cannot make a socket");
  const sockaddr_un address = address_of(path_);
  if (::bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) refuse_file(path_);
  listener_pid_ = ::getpid();
  // Nobody can connect before listen(), so there is no moment with the umask's permissions.
  if (::chmod(path_.c_str(), kOwnerAndGroup) != 0 || ::listen(fd.get(), SOMAXCONN) != 0) refuse_file(path_);
  return fd;
}

UniqueFd connect_packets(const std::string& path) {
  UniqueFd fd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const sockaddr_un address = address_of(path);
  if (fd && ::connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
  return fd;
}

}  // namespace camwarp
