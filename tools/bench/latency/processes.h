#pragma once

// The processes of the latency benchmark, beside the camera's, and what they share.

#include <array>
#include <atomic>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "selfdrive/rig/rig.h"

namespace camwarp {

inline constexpr int kCameras = 2;
inline constexpr int kSlots = 8;
inline constexpr size_t kMaxFrames = 1 << 18;
// camerad's, for 1928x1208.
inline constexpr FrameLayout kCameraLayout = {.size = {1928, 1208}, .planes = {{{0, 2048}, {2490368, 2048}}}};

// In memory that every process sees. Times are by frame number, and 0 until set.
struct Board {
  std::atomic<bool> is_calibrating;
  std::array<std::atomic<int64_t>, kMaxFrames> received_ns;
  std::array<std::atomic<int64_t>, kMaxFrames> bare_warp_ns;
};

// A forked process, which ends with its owner.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  Child(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  bool has_ended();

 private:
  pid_t pid_;
};

// A ZeroMQ socket that carries frame numbers and nothing else.
class BareSocket {
 public:
  enum class Role { kPublish, kSubscribe };

  BareSocket(Role role, const std::filesystem::path& path);
  BareSocket(const BareSocket&) = delete;
  ~BareSocket();

  void send(uint64_t number);
  uint64_t receive();

 private:
  void* socket_;
};

void consume_tensors(const std::filesystem::path& bus, const Rig& rig, Board& board);
void send_calibrations(const std::filesystem::path& bus, const Rig& rig, const Board& board);
// The least that any daemon could do: hear of a frame, warp it, and say so. `frames` has kSlots for each camera.
void relay_bare(const std::filesystem::path& folder, const Rig& rig, const std::string& backend_name,
                std::span<const uint8_t> frames, Board& board);
void consume_bare(const std::filesystem::path& folder, Board& board);

size_t bare_frame_offset(int camera, uint64_t number);

}  // namespace camwarp
