#pragma once

#include <stop_token>

namespace camwarp {

// From now on the first SIGINT, SIGTERM or SIGHUP only interrupts waits and makes stop_signalled() true, so that a
// command can end in good order. The same signal a second time ends the process. The token, which is for libraries,
// follows a moment later.
std::stop_token catch_stop_signals();

bool stop_signalled();

}  // namespace camwarp
