#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace camwarp {

// Progress on stderr: one line redrawn on a terminal, otherwise a new line every ten seconds. Short jobs print nothing.
class Progress {
 public:
  // `unit` is a plural, such as "frames".
  Progress(std::string unit, std::optional<int64_t> total);
  Progress(const Progress&) = delete;
  ~Progress() { clear(); }

  // Cheap enough to call for every frame.
  void update(int64_t done);
  // Takes the line off the terminal, before something else is printed.
  void clear();
  double elapsed_s() const;

 private:
  std::string unit_;
  std::optional<int64_t> total_;
  bool on_terminal_;
  bool showing_ = false;
  int64_t start_ns_;
  int64_t shown_ns_;
};

}  // namespace camwarp
