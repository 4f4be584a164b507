#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace camwarp {

// XXH3, 64 bits, seed 0. Logs store these values.
uint64_t hash_bytes(std::span<const uint8_t> bytes);
uint64_t hash_text(std::string_view text);

}  // namespace camwarp
