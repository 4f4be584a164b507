#include "selfdrive/recordings/cwlog/log_queue.h"

namespace camwarp {
namespace {

// With a share for the record, so that those without bytes are bounded too.
size_t weight(const LogQueue::Entry& entry) { return entry.bytes.size() + 1024; }

}  // namespace

void LogQueue::push(Entry entry, bool wait) {
  const size_t limit = std::holds_alternative<LoggedFrame>(entry.record) ? max_bytes_ / 4 * 3 : max_bytes_;
  const auto has_room = [&] { return entries_.empty() || bytes_ + weight(entry) <= limit; };
  std::unique_lock lock(mutex_);
  if (wait) changed_.wait(lock, [&] { return has_room() || closed_; });
  if (!has_room() && !std::holds_alternative<RunningRig>(entry.record)) {
    // Tensors carry their calibrations too, so one that is given up here leaves no gap.
    return count_as_lost(entry.record, "slow disk", gaps_);
  }
  add_gaps();
  add(std::move(entry));
}

void LogQueue::close() {
  const std::lock_guard lock(mutex_);
  add_gaps();
  closed_ = true;
  changed_.notify_all();
}

std::optional<LogQueue::Entry> LogQueue::pop(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [&] { return !entries_.empty() || closed_; });
  if (entries_.empty()) return std::nullopt;
  Entry entry = std::move(entries_.front());
  entries_.pop_front();
  bytes_ -= weight(entry);
  changed_.notify_all();
  return entry;
}

bool LogQueue::finished() const {
  const std::lock_guard lock(mutex_);
  return closed_ && entries_.empty();
}

void LogQueue::add(Entry entry) {
  bytes_ += weight(entry);
  entries_.push_back(std::move(entry));
  changed_.notify_all();
}

void LogQueue::add_gaps() {
  for (LogGap& gap : gaps_) add({std::move(gap)});
  gaps_.clear();
}

}  // namespace camwarp
