#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/flags.h"
#include "selfdrive/recordings/recording.h"

namespace camwarp {

// The flags that name a recording: LOG_OR_ROUTE, --config, --input, --track, --scale, --rate, --segment and --start.
class InputFlags {
 public:
  explicit InputFlags(Flags& flags);
  InputFlags(const InputFlags&) = delete;

  // After Flags::parse(). They may name nothing.
  RecordingOptions options() const;

 private:
  RecordingOptions options_;
  std::vector<std::string> inputs_;
  std::vector<std::string> tracks_;
  std::string start_;
};

}  // namespace camwarp
