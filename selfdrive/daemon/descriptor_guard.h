#pragma once

#include <cstdint>

namespace camwarp {

// Raises the limit on open files as far as it goes, since each output takes some twenty. From then on, connections
// that would use up the last descriptors are closed at once, so that cameras can still restart and files be saved.
void guard_descriptors();
uint64_t connections_turned_away();

}  // namespace camwarp
