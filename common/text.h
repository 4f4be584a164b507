#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

namespace camwarp {

// Turns control characters into '?', so that text from a file or a peer can neither steer a terminal nor forge a line.
inline void make_printable(std::span<char> text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
}

inline std::string printable(std::string text) {
  make_printable(text);
  return text;
}

// "1 tensor", "2 tensors".
template <typename Count>
std::string counted(Count count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace camwarp
