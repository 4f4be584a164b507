#include "msgs/bus.h"

#include <sys/random.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>

#include "common/error.h"
#include "msgs/internal/endpoint.h"

namespace camwarp {
namespace {

namespace fs = std::filesystem;

constexpr const char* kServiceBus = "/run/camwarp";

// Anybody can make a folder in /tmp, so the one that we use unasked must be our own.
fs::path private_temporary_bus() {
  const fs::path path = fmt::format("/tmp/camwarp-{}", ::geteuid());
  ::mkdir(path.c_str(), 0700);
  if (struct stat found{}; ::lstat(path.c_str(), &found) == 0 && found.st_uid != ::geteuid()) {
    refuse("the default bus {} belongs to another user. Choose one with --bus.", path.string());
  }
  return path;
}

fs::path default_bus() {
  if (const char* chosen = std::getenv("CAMWARP_BUS"); chosen != nullptr && *chosen != '\0') return chosen;
  if (::access(kServiceBus, F_OK) == 0) return kServiceBus;
  if (const char* runtime = std::getenv("XDG_RUNTIME_DIR"); runtime != nullptr && ::access(runtime, W_OK) == 0) {
    return fs::path(runtime) / "camwarp";
  }
  return private_temporary_bus();
}

void make_directory(const fs::path& path) {
  std::error_code ignored;  // mkdir() below reports it.
  fs::create_directories(path.parent_path(), ignored);
  if (::mkdir(path.c_str(), 0700) == 0) {
    // Set-group-id gives everything inside the directory's group. A sandbox may forbid that bit.
    if (::chmod(path.c_str(), S_ISGID | 0770) != 0) ::chmod(path.c_str(), 0770);
  } else if (errno != EEXIST) {
    refuse("cannot make the bus directory {}: {}. Choose another with --bus.", path.string(), std::strerror(errno));
  }
  struct stat found{};
  if (::stat(path.c_str(), &found) != 0 || !S_ISDIR(found.st_mode)) {
    refuse("the bus {} is not a directory. Choose another with --bus.", path.string());
  }
  if ((found.st_mode & S_IWOTH) != 0) {
    refuse("anybody can write to {}, and so could pose as a camera. Use a folder inside it as the bus, or `chmod o-w`.",
           path.string());
  }
  if (::eaccess(path.c_str(), W_OK | X_OK) != 0) {
    refuse("cannot use the bus {}: {}. Join the group that owns it, or choose another with --bus.", path.string(),
           std::strerror(errno));
  }
}

}  // namespace

Bus::Bus(const fs::path& directory) : directory_(fs::absolute(directory.empty() ? default_bus() : directory)) {
  while (!directory_.has_filename() && directory_.has_relative_path()) directory_ = directory_.parent_path();
  Endpoint::calibrations(*this);  // Refuses a path that is too long before anything is made.
  make_directory(directory_);
}

bool Bus::has_daemon() const { return Roster(Endpoint::status(*this)).has_publisher(); }

uint64_t random_id() {
  uint64_t bits = 0;
  while ((bits >> 16) == 0) {
    if (::getrandom(&bits, sizeof bits, 0) < 0 && errno != EINTR) throw_errno("cannot get random bytes");
  }
  return bits >> 16;
}

}  // namespace camwarp
