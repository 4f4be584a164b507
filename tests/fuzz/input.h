#pragma once

#include <cstdint>
#include <cstdlib>
#include <span>
#include <string_view>

namespace camwarp {

// A promise that a parser makes about what it accepts. Unlike assert(), no build turns it off.
inline void require(bool promise) {
  if (!promise) std::abort();
}

// Reads every byte, so that ASan sees a span that reaches too far.
inline void touch(std::span<const uint8_t> bytes) {
  [[maybe_unused]] static volatile uint8_t sink;
  for (const uint8_t byte : bytes) sink = byte;
}

inline std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace camwarp
