#pragma once

// The files of a bus directory.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/fd.h"
#include "msgs/bus.h"
#include "msgs/internal/fork_guard.h"

namespace camwarp {

// Throws InputError unless `name` matches [A-Za-z0-9_-]+. `what` is "camera" or "output".
void check_name(std::string_view what, std::string_view name);

// Where one stream's files are: STEM.sock, STEM.inline, STEM.ring and STEM.lock.
class Endpoint {
 public:
  // Throw InputError for a bad name, or a path too long for a socket.
  static Endpoint frames(const Bus& bus, std::string_view name);
  static Endpoint tensors(const Bus& bus, std::string_view name);
  static Endpoint status(const Bus& bus);
  static Endpoint calibrations(const Bus& bus);

  std::string path_prefix() const { return stem_ + "."; }
  std::string socket_path() const { return stem_ + ".sock"; }
  std::string inline_path() const { return stem_ + ".inline"; }
  std::string ring_path() const { return stem_ + ".ring"; }
  std::string lock_path() const { return stem_ + ".lock"; }

 private:
  Endpoint(const Bus& bus, std::string_view file_stem);

  std::string stem_;
};

// Opens a file that owner and group can write, whatever the umask. `flags` are added to O_RDWR | O_CREAT.
UniqueFd open_for_group(const std::string& path, int flags = 0);

// The bytes of a lock file that stand for one kind of process. Each holds the byte whose offset is its id.
struct IdRange {
  uint64_t first;
  uint64_t last;

  bool contains(uint64_t id) const { return first <= id && id <= last; }
  uint64_t pick() const { return first - 1 + random_id(); }
};
inline constexpr uint64_t kIdCount = uint64_t{1} << 48;  // Of random_id().
inline constexpr IdRange kPacerIds = {1, kIdCount - 1};  // Readers that a lossless publisher waits for.
inline constexpr IdRange kWatcherIds = {kIdCount + 1, 2 * kIdCount - 1};     // Readers of the newest tensor.
inline constexpr IdRange kStreamIds = {2 * kIdCount + 1, 3 * kIdCount - 1};  // Tells one publisher from the next.

// Says who is alive, by byte locks that the kernel drops when their process dies. The publisher holds byte 0.
class Roster {
 public:
  // How often to look while waiting: a process that dies says nothing, and only its lock goes.
  static constexpr Timeout kInterval{100};

  explicit Roster(const Endpoint& endpoint);

  // Throws InputError if another holds it; `holder` reads like "a daemon".
  void claim_publisher(std::string_view holder);
  bool has_publisher() const;
  void announce(uint64_t id);
  void withdraw(IdRange ids);
  // One of these ids that somebody else holds.
  std::optional<uint64_t> find(IdRange ids) const;

  void announce_stream(uint64_t stream_id);
  // 0 if there is no publisher, or it does not say.
  uint64_t stream_id() const;

 private:
  std::string path_;
  UnforkedFd fd_;
};

// The name of a listening socket, removed again on destruction. Only the holder of a stream may make one, because it
// replaces whatever socket is there.
class SocketFile {
 public:
  explicit SocketFile(std::string path) : path_(std::move(path)) {}
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  ~SocketFile();

  const std::string& path() const { return path_; }
  // Non-blocking, for owner and group. `type` is SOCK_STREAM or SOCK_SEQPACKET.
  UniqueFd listen(int type);

 private:
  std::string path_;
  pid_t listener_pid_ = 0;
};

// A non-blocking SOCK_SEQPACKET connection; none, with errno set, if nobody listens.
UniqueFd connect_packets(const std::string& path);

}  // namespace camwarp
