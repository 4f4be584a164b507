#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"

namespace camwarp::openpilot {

// Follows one of openpilot's message queues, under every name and header size that it has had.
//
// It only reads. It takes no place in the readers' table, since a full table evicts openpilot's own readers, so it is
// not woken and must be polled. Nor does it map the file, which openpilot's programs resize.
class MsgqReader {
 public:
  // More messages than this count as one overrun.
  static constexpr uint64_t kOverrun = 1024;

  // The service's names, in any release. Honours OPENPILOT_PREFIX.
  explicit MsgqReader(const std::vector<std::string>& names);

  // Finds queues that have appeared or been replaced. What they hold already is passed over.
  void look_for_queues();
  // How many messages have been written since the reader was made. An overrun counts as kOverrun or more.
  uint64_t count();
  // Copies the last message that count() saw into `buffer`, and returns its length, which may be more than fitted.
  // Nothing if it has been overwritten.
  std::optional<size_t> read_newest(std::span<uint8_t> buffer) const;

  // Why a file that is there cannot be read; empty if nothing is wrong.
  std::string_view problem() const;

 private:
  struct Queue {
    std::string path;
    UniqueFd fd;
    uint64_t inode = 0;
    uint64_t position = 0;  // lap << 32 | offset
    std::string problem;
  };

  struct Record {
    const Queue* queue;
    uint64_t position;
    uint64_t file_offset;  // Of the payload.
    size_t length;
  };

  void catch_up(Queue& queue);

  std::vector<Queue> queues_;
  uint64_t count_ = 0;
  std::optional<Record> newest_;
};

}  // namespace camwarp::openpilot
