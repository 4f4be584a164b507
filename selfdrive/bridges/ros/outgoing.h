#pragma once

// The ROS 2 messages that the bridge sends, as plain CDR.

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "selfdrive/recordings/ros/messages.h"

namespace camwarp::ros {

using EntityId = std::array<uint8_t, 16>;

struct Diagnostic {
  enum class Level : uint8_t { kOk, kWarning, kError, kStale };

  Level level = Level::kOk;
  std::string name;
  std::string message;
  std::vector<std::pair<std::string, std::string>> values;
};

std::vector<uint8_t> image_message(const Picture& image);
std::vector<uint8_t> camera_info_message(const Header& header, const CameraInfo& info);
std::vector<uint8_t> transform_message(int64_t stamp_ns, const Transform& transform);
std::vector<uint8_t> diagnostics_message(int64_t stamp_ns, std::string_view hardware, std::span<const Diagnostic> all);
// A ParticipantEntitiesInfo of one node, with each id padded to `id_bytes`.
std::vector<uint8_t> graph_message(size_t id_bytes, const EntityId& participant, std::string_view node,
                                   std::span<const EntityId> readers, std::span<const EntityId> writers);

}  // namespace camwarp::ros
