#pragma once

// The files of a bus directory.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/fd.h"
#include "msgs/bus.h"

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

// Says who is alive, by byte locks that the kernel drops when their process dies. The publisher holds byte 0; each
// reader that wants every message holds the byte whose offset is its id.
class Roster {
 public:
  explicit Roster(const Endpoint& endpoint);

  // Throws InputError if another holds it; `holder` reads like "a daemon".
  void claim_publisher(std::string_view holder);
  bool has_publisher() const;
  void announce_reader(uint64_t id);
  // Some reader with first <= id <= last.
  std::optional<uint64_t> find_reader(uint64_t first, uint64_t last) const;

 private:
  std::string path_;
  UniqueFd fd_;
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
