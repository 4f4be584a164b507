#include "common/log.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace camwarp {

void log_line(LogLevel level, fmt::string_view message, fmt::format_args args) {
  static const bool to_journal = std::getenv("JOURNAL_STREAM") != nullptr;
  const char* severity = level == LogLevel::kError ? "error: " : level == LogLevel::kWarning ? "warning: " : "";

  std::array<char, 2048> line;
  char* end = to_journal ? fmt::format_to(line.data(), "<{}>", static_cast<int>(level))
                         : fmt::format_to_n(line.data(), 64, "{}: {}", program_invocation_short_name, severity).out;
  end = fmt::vformat_to_n(end, static_cast<size_t>(&line.back() - end), message, args).out;
  std::replace_if(line.data(), end, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  *end++ = '\n';
  std::fwrite(line.data(), 1, static_cast<size_t>(end - line.data()), stderr);
}

}  // namespace camwarp
