#pragma once

#include <memory>
#include <string_view>

#include "msgs/bus.h"
#include "selfdrive/sources/frame_feed.h"

namespace camwarp {

// The frames that are published on the bus under this name, as the daemon reads them.
std::unique_ptr<FrameFeed> make_bus_feed(const Bus& bus, std::string_view name);

}  // namespace camwarp
