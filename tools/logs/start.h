#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace camwarp {

// Where --start points: to a frame's index or to a time after the first frame. The other is 0.
struct Start {
  int64_t frame = 0;
  int64_t time_ns = 0;

  // From "120" or "6.5s"; "" is the beginning. Throws InputError for anything else.
  static Start parse(const std::string& text);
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

}  // namespace camwarp
