#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "common/log.h"

namespace camwarp {

// Damage that a reader passed over. Each is logged as a warning and kept for the caller. Any thread may use it.
class Problems {
 public:
  static constexpr size_t kMaxKept = 1000;

  template <typename... Args>
  void report(fmt::format_string<Args...> message, Args&&... args) {
    std::string text = fmt::format(message, std::forward<Args>(args)...);
    const std::lock_guard lock(mutex_);
    if (kept_.size() == kMaxKept) return;
    if (kept_.size() + 1 == kMaxKept) text = "there are more problems, which are not listed";
    if (!quiet_) log_warning("{}", text);
    kept_.push_back(std::move(text));
  }

  // Keeps later ones without logging them.
  void keep_quiet() { quiet_ = true; }

  std::vector<std::string> list() const {
    const std::lock_guard lock(mutex_);
    return kept_;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> kept_;
  bool quiet_ = false;
};

}  // namespace camwarp
