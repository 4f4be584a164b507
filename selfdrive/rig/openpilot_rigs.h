#pragma once

#include <optional>
#include <string_view>

#include "selfdrive/rig/rig.h"

namespace [[gnu::visibility("default")]] camwarp {

// The simulator and a webcam give one stream, from which both driving inputs come.
enum class OpenpilotDevice : uint8_t { kNeo, kTici, kMici, kSim, kWebcam };
inline constexpr std::array<std::string_view, 5> kOpenpilotDeviceNames = {"neo", "tici", "mici", "sim", "webcam"};

// In order of time. Named after the last release that wants it, or the month in which it began.
enum class OpenpilotEra : uint8_t {
  k0_9_5,    // Bilinear with a zero border; float32; frames -1 and 0.
  k0_9_7,    // Bilinear, clamped; float32; frames -1 and 0.
  k0_10_3,   // Bilinear, clamped; uint8; frames -4 and 0.
  k2026_02,  // Nearest with top_left chroma; uint8; frames -4 and 0.
  k2026_05,  // The driver view is 16 outside the image.
  k2026_07,  // A single stream's `big_img` takes the road camera's intrinsics, and no longer the wide one's.
  k2026_09,  // No history; road and wide are stacked as `new_img`.
};
inline constexpr std::array<std::string_view, 7> kOpenpilotEraNames = {"0.9.5",   "0.9.7",   "0.10.3", "2026.02",
                                                                       "2026.05", "2026.07", "2026.09"};

// A release's number may stand for its era.
struct OpenpilotRelease {
  std::string_view number;
  OpenpilotEra era;
};
inline constexpr auto kOpenpilotReleases = std::to_array<OpenpilotRelease>({
    {"0.9.4", OpenpilotEra::k0_9_5},
    {"0.9.6", OpenpilotEra::k0_9_7},
    {"0.9.8", OpenpilotEra::k0_10_3},
    {"0.9.9", OpenpilotEra::k0_10_3},
    {"0.10", OpenpilotEra::k0_10_3},
    {"0.10.0", OpenpilotEra::k0_10_3},
    {"0.10.1", OpenpilotEra::k0_10_3},
    {"0.10.2", OpenpilotEra::k0_10_3},
    {"0.11", OpenpilotEra::k2026_02},
    {"0.11.0", OpenpilotEra::k2026_02},
    {"0.11.1", OpenpilotEra::k2026_05},
});

// Cameras `road`, `wide` and `driver`; outputs `img`, `big_img` and `driver_img`; the set `driving`.
struct OpenpilotRig {
  OpenpilotDevice device = OpenpilotDevice::kTici;
  OpenpilotEra era = OpenpilotEra::k0_10_3;
  bool wide = true;     // Without it, as on every neo, `big_img` comes from the road camera.
  bool big_img = true;  // False leaves it out, and the set: for a route whose wide video is lost.
  bool driver = true;
  std::optional<Size> road_size;  // Of scaled road video, such as qcamera.ts.
  bool live = false;              // Frames come from camerad, over VisionIPC.

  // From "openpilot-DEVICE[-ERA][-live]". Nothing for any other name.
  static std::optional<OpenpilotRig> from_name(std::string_view name);

  // For parse_rig().
  RigText text() const;
};

}  // namespace camwarp
