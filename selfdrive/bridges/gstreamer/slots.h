#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "common/fd.h"
#include "common/mapping.h"

namespace camwarp {

// The memory of a ring, apart from its publisher: upstream may hold a slot for longer than the stream lasts.
// Any thread may take and free slots.
class Slots {
 public:
  Slots(int count, size_t slot_bytes);

  int count() const { return static_cast<int>(memory_.size()); }
  size_t slot_bytes() const { return memory_.front().size(); }
  std::span<uint8_t> bytes(int slot) const { return memory_[static_cast<size_t>(slot)].bytes(); }
  // The slot that begins at `address`, if one does.
  std::optional<int> slot_at(const void* address) const;

  std::vector<int> fds() const;
  // Once the publisher has mapped them: nobody else can map them for writing.
  void seal() const;

  // The first free slot, so that those never needed stay without pages.
  std::optional<int> take();
  void free(int slot);
  // The same for upstream, which may keep them for ever, and so never gets the last few.
  std::optional<int> lend();
  void end_loan(int slot);

 private:
  std::vector<UniqueFd> fds_;
  std::vector<Mapping> memory_;
  std::vector<std::atomic<bool>> taken_;
  std::atomic<int> loans_ = 0;
};

}  // namespace camwarp
