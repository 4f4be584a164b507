#pragma once

#include <cstdint>

#include "selfdrive/recordings/tensor_reader.h"

namespace camwarp {

// Progress on stderr: one line redrawn on a terminal, otherwise a new line every ten seconds. Short jobs print nothing.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  ~Progress() { clear(); }

  // Cheap enough to call for every frame.
  void update(const Headway& headway);
  // Valid for as long as this is.
  OnHeadway callback() {
    return [this](const Headway& headway) { update(headway); };
  }
  // Takes the line off the terminal, before something else is printed.
  void clear();
  double elapsed_s() const;

 private:
  bool on_terminal_;
  bool showing_ = false;
  int64_t start_ns_;
  int64_t shown_ns_;
};

}  // namespace camwarp
