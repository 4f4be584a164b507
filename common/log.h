#pragma once

#include <fmt/format.h>

#include <string_view>

namespace camwarp {

// The values are syslog's.
enum class LogLevel { kError = 3, kWarning = 4, kInfo = 6 };

// Writes one line to stderr without allocating. Control characters become '?', so a peer's text cannot forge a line.
void log_line(LogLevel level, fmt::string_view message, fmt::format_args args);

template <typename... Args>
void log_info(fmt::format_string<Args...> message, Args&&... args) {
  log_line(LogLevel::kInfo, message, fmt::make_format_args(args...));
}

template <typename... Args>
void log_warning(fmt::format_string<Args...> message, Args&&... args) {
  log_line(LogLevel::kWarning, message, fmt::make_format_args(args...));
}

template <typename... Args>
void log_error(fmt::format_string<Args...> message, Args&&... args) {
  log_line(LogLevel::kError, message, fmt::make_format_args(args...));
}

}  // namespace camwarp
