#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "common/error.h"
#include "msgs/frames.h"
#include "msgs/internal/wait.h"
#include "msgs/tensors.h"

namespace camwarp {

// Long enough for a loaded machine; a passing test never waits it out.
inline constexpr Timeout kPatience{30'000};
inline const FrameLayout kSmallFrame = FrameLayout::packed({16, 8});

class OnABus : public testing::Test {
 protected:
  ~OnABus() override { std::filesystem::remove_all(parent); }

  static std::filesystem::path new_folder() {
    char name[] = "/tmp/cwXXXXXX";
    return ::mkdtemp(name);
  }

  std::filesystem::path parent = new_folder();
  Bus bus{parent / "bus"};
};

template <typename Condition>
[[nodiscard]] bool eventually(Condition condition) {
  for (const Deadline deadline(kPatience); !condition(); ::usleep(1000)) {
    if (deadline.left() == Timeout()) return false;
  }
  return true;
}

// The message of the InputError that `action` throws.
template <typename Action>
std::string refusal(Action action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(nothing was refused)";
}

inline testing::AssertionResult mentions(const std::string& text, std::string_view part) {
  return testing::AssertionResult(text.find(part) != std::string::npos) << text;
}

// Every byte is the low byte of the id.
inline void publish_frame(FramePublisher& camera, uint64_t id) {
  std::ranges::fill(camera.begin(), static_cast<uint8_t>(id));
  camera.publish({.frame_id = id, .capture_ns = static_cast<int64_t>(id) * 1000});
}

inline TensorInfo small_tensor(std::string output = "img") { return {.output = std::move(output), .shape = {6, 2, 2}}; }

inline void publish_tensor(TensorPublisher& publisher, TensorInfo info, uint8_t value) {
  std::ranges::fill(publisher.begin(), value);
  publisher.publish(info);
}

}  // namespace camwarp
