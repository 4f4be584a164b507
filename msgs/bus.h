#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string_view>

namespace [[gnu::visibility("default")]] camwarp {

// Every wait on the bus takes one. A wait also ends early when a signal handler runs.
using Timeout = std::chrono::milliseconds;

// The directory in which a daemon, its cameras and its consumers meet.
//
// No publisher or subscriber is thread-safe, and none may be used across fork(); make new ones in the child.
class Bus {
 public:
  // An empty `directory` means $CAMWARP_BUS, else the service's /run/camwarp if that exists, else one of the user's
  // own. Makes it if it is missing, for owner and group only. Throws InputError if it cannot serve as a bus.
  explicit Bus(const std::filesystem::path& directory = {});

  const std::filesystem::path& directory() const { return directory_; }
  // Whether a daemon holds the bus at this moment. A frozen one does too: only its status tells.
  bool has_daemon() const;

 private:
  std::filesystem::path directory_;
};

// For --help.
inline constexpr const char* kBusHelp = "The bus directory (default: $CAMWARP_BUS, else under the runtime directory)";

// Never 0, and short enough for a JSON number.
uint64_t random_id();

}  // namespace camwarp
