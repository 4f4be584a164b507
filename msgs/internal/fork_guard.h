#pragma once

// A forked child shares its parent's locks and connections, and would keep them alive after the parent's death: the
// stream would stay claimed, and its peers would never look for a successor. So the child lets go of them at once.

#include <functional>
#include <string>

#include "common/fd.h"

namespace camwarp {

// A descriptor that is /dev/null in a forked child.
class UnforkedFd {
 public:
  // No fork comes between `open` and the taking note of its result.
  explicit UnforkedFd(const std::function<UniqueFd()>& open);
  UnforkedFd(UnforkedFd&&) noexcept = default;
  ~UnforkedFd();

  int get() const { return fd_.get(); }

 private:
  UniqueFd fd_;
};

// The same for every socket whose path begins so, at either end. ZeroMQ does not tell which those are.
void drop_sockets_in_children(const std::string& path_prefix);

}  // namespace camwarp
