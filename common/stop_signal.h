#pragma once

namespace camwarp {

// From now on the first SIGINT, SIGTERM or SIGHUP only interrupts waits and makes stop_signalled() true, so that a
// command can end in good order. The same signal a second time ends the process.
void catch_stop_signals();

bool stop_signalled();

}  // namespace camwarp
