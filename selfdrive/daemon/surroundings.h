#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "selfdrive/sources/frame_feed.h"
#include "transforms/backend.h"

namespace camwarp {

// All that the daemon's logic is handed, besides the bus that it publishes on. Tests simulate it.
class Surroundings {
 public:
  virtual ~Surroundings() = default;

  // On the clock of the frames' publish times.
  virtual int64_t now_ns() const = 0;
  virtual ClockOffsets clock_offsets() const = 0;
  // How many CPUs the daemon may use, where its rig names none.
  virtual int cpu_count() const = 0;
  virtual std::unique_ptr<FrameFeed> open_feed(const RigSource& source) = 0;

  // These two are also called on the thread that plans a reload. `name` is never "auto".
  virtual Rig read_rig() = 0;
  virtual std::unique_ptr<Backend> open_backend(const Rig& rig, const std::string& name) = 0;
};

}  // namespace camwarp
