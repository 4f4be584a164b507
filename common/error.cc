#include "common/error.h"

#include <cerrno>
#include <string>
#include <system_error>

namespace camwarp {

void throw_errno(std::string_view action) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), std::string(action));
}

int run_main(std::string_view program, const std::function<int()>& body) {
  try {
    return body();
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", program, error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
  }
}

}  // namespace camwarp
