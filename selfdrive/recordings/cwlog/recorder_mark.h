#pragma once

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>

#include "common/fd.h"
#include "msgs/bus.h"

namespace camwarp {

// A recorder learns the streams' names from the daemon, so it subscribes late. It holds this mark until then, and a
// replay waits for it, so that the log begins at the first frame whichever process started first.
inline UniqueFd lock_recorder_mark(const Bus& bus, int operation) {
  UniqueFd fd(
      ::open((bus.directory() / "recorder-starting").c_str(), O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0660));
  return fd && ::flock(fd.get(), operation) == 0 ? std::move(fd) : UniqueFd();
}

inline UniqueFd mark_recorder_starting(const Bus& bus) { return lock_recorder_mark(bus, LOCK_SH); }
inline bool is_recorder_starting(const Bus& bus) {
  return !lock_recorder_mark(bus, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
}

}  // namespace camwarp
