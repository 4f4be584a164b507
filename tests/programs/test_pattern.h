#pragma once

#include <cstdint>
#include <string_view>

namespace camwarp {

// A picture that a tensor's metadata is enough to make again. Rows of chroma follow those of luma.
class TestPattern {
 public:
  TestPattern(std::string_view camera, uint64_t frame_id, int64_t capture_ns)
      : key_(camera.front() + frame_id * 37 + static_cast<uint64_t>(capture_ns) % 251) {}

  uint8_t at(size_t x, size_t row) const { return static_cast<uint8_t>(key_ + 3 * x + 7 * row); }

 private:
  uint64_t key_;
};

}  // namespace camwarp
