#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "common/frame.h"
#include "msgs/bus.h"
#include "selfdrive/recordings/recording.h"

namespace camwarp {

// One Sheet for each tensor of an output or a stack, with the very frames that it was made from.
class SheetSource {
 public:
  virtual ~SheetSource() = default;

  // With the tensor's capture time. Nothing at the end, or once stopped. Throws if there was not one before the end.
  virtual std::optional<Frame> next() = 0;
  virtual int64_t period_ns() const = 0;
  // All that it reads, the rig too.
  virtual std::vector<std::filesystem::path> files() const = 0;
  // Whether other users may not see its frames.
  virtual bool is_closed_to_others() const = 0;
  // Whether it has no end of its own, so that being stopped is no failure.
  virtual bool is_live() const = 0;
};

// With no `name`, the first output that has frames. Cameras that it does not show need none.
std::unique_ptr<SheetSource> sheets_of_recording(const RecordingOptions& options, const std::string& name);
// The newest tensor each time. `timeout_s` limits each wait.
std::unique_ptr<SheetSource> sheets_of_bus(const Bus& bus, const std::string& name, double timeout_s,
                                           std::stop_token stop);

}  // namespace camwarp
