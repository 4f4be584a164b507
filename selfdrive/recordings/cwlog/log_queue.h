#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "selfdrive/recordings/cwlog/log_records.h"

namespace camwarp {

// Carries records from the bus's thread to the disk's. When the disk falls behind, frames are given up first, then
// tensors, and a gap takes their place.
class LogQueue {
 public:
  struct Entry {
    LogRecord record;
    std::vector<uint8_t> bytes;
  };

  explicit LogQueue(size_t max_bytes) : max_bytes_(max_bytes) {}

  // With `wait`, as for a lossless replay, it waits for room instead of giving anything up.
  void push(Entry entry, bool wait = false);
  // No more will be pushed, or popped if the reader has failed.
  void close();

  // Nothing at the timeout, or at once if finished().
  std::optional<Entry> pop(std::chrono::milliseconds timeout);
  // Closed and empty.
  bool finished() const;

 private:
  void add(Entry entry);
  void add_gaps();

  size_t max_bytes_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> entries_;
  size_t bytes_ = 0;
  std::vector<LogGap> gaps_;
  bool closed_ = false;
};

}  // namespace camwarp
