#include "common/log.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace camwarp {
namespace {

// A child inherits the variable even where its standard error goes elsewhere.
bool is_stderr_the_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file{};
  return stream != nullptr && ::fstat(STDERR_FILENO, &file) == 0 &&
         fmt::format("{}:{}", file.st_dev, file.st_ino) == stream;
}

}  // namespace

void log_line(LogLevel level, fmt::string_view message, fmt::format_args args) {
  static const bool to_journal = is_stderr_the_journal();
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
