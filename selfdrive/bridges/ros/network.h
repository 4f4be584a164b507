#pragma once

#include <cstdint>
#include <string>

namespace camwarp::ros {

// How to join ROS's network, as ROS's own environment variables say.
struct Network {
  // Sockets are to hold `burst_bytes` that come at once. Throws InputError for a variable that makes no sense.
  explicit Network(size_t burst_bytes);

  uint32_t domain = 0;
  std::string cyclone_config;  // Ends with $CYCLONEDDS_URI, which therefore wins.
  std::string buffer_warning;  // Empty if the kernel grants enough.
};

}  // namespace camwarp::ros
