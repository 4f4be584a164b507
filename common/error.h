#pragma once

#include <fmt/format.h>

#include <functional>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace [[gnu::visibility("default")]] camwarp {

// Bad usage, rig or input: something the user can mend. The message names the cause and the way out.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

// Throws std::system_error for the current errno; `action` reads like "cannot map the ring".
[[noreturn]] void throw_errno(std::string_view action);

// Runs a program's body. An exception is printed after `program` and becomes the exit status: 2 for an InputError,
// 1 for anything else.
int run_main(std::string_view program, const std::function<int()>& body);

}  // namespace camwarp
