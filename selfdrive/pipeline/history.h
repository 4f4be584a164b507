#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace camwarp {

// The latest `depth` entries, each of `width` values. next() takes the place of the one that commit() will push out,
// so an entry that turns out torn can be abandoned.
template <typename T>
class History {
 public:
  History(int depth, size_t width) : depth_(depth), width_(width), values_(static_cast<size_t>(depth) * width) {}

  std::span<T> next() { return std::span(values_).subspan((newest_ + 1) % depth_ * width_, width_); }
  void commit() {
    newest_ = (newest_ + 1) % depth_;
    count_ = std::min(count_ + 1, depth_);
  }
  // Forgets all but the newest `count`.
  void keep(int count) { count_ = std::min(count_, count); }

  // After commit(). `offset` is 0 for the newest entry, -1 for the one before. Empty where there is none yet.
  std::span<const T> at(int offset) const {
    if (-offset >= count_) return {};
    return std::span(values_).subspan((newest_ + depth_ + offset) % depth_ * width_, width_);
  }

 private:
  int depth_;
  size_t width_;
  std::vector<T> values_;
  int newest_ = 0;
  int count_ = 0;
};

}  // namespace camwarp
