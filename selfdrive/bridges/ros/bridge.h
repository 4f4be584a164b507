#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "msgs/bus.h"
#include "selfdrive/recordings/ros/survey.h"
#include "selfdrive/rig/rig.h"

namespace camwarp::ros {

struct BridgeOptions {
  std::string node = "camwarp";
  std::vector<std::string> outputs;  // Only these leave the computer.
  std::string vehicle_frame;         // Empty for the usual one.
};

// Carries the rig's ROS cameras onto the bus, and the named outputs and the daemon's health into ROS, until `stop`.
void run_bridge(const Bus& bus, const Rig& rig, const BridgeOptions& options, std::stop_token stop);

// Listens to every camera on the network for that long, or until `stop`.
StartingRig survey_network(const BridgeOptions& options, Timeout duration, const std::stop_token& stop);

}  // namespace camwarp::ros
