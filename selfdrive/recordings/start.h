#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "msgs/messages.h"

namespace camwarp {

// Where to begin: at a frame's index or at a time after the first frame. The other is 0.
struct Start {
  int64_t frame = 0;
  int64_t time_ns = 0;

  bool operator==(const Start&) const = default;
};

// Finds the start in the interleaved items of several streams: the first item of any of them that has got that far.
class StartFinder {
 public:
  explicit StartFinder(Start start) : start_(start) {}

  // Call it for each item in order. True from the start on.
  bool reached(size_t stream, int64_t time_ns);

 private:
  Start start_;
  std::vector<int64_t> counts_;
  std::optional<int64_t> first_ns_;
  bool reached_ = false;
};

// Keeps a start from falling between the tensors of one set, which would leave their files a row apart.
class WholeSets {
 public:
  // `is_wanted` holds for the first tensor with its set number, and the others follow that one.
  bool keeps(const TensorInfo& tensor, bool is_wanted);

 private:
  struct Cut {
    std::optional<uint64_t> last_skipped, first_kept;
  };

  std::map<std::pair<uint64_t, std::string>, Cut> cuts_;  // By run and set.
};

}  // namespace camwarp
