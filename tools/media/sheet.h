#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "selfdrive/recordings/picture.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

// Writes a PNG: the output's cameras, each with the output's footprint outlined, and to their right the tensor's
// newest frame at its own size. `frames` has one entry for each of Rig::sources and `poses` for each of Rig::cameras.
void write_sheet(const std::filesystem::path& path, const Rig& rig, const RigOutput& output,
                 std::span<const Pose> poses, std::span<const std::optional<Frame>> frames,
                 std::span<const uint8_t> tensor);

}  // namespace camwarp
