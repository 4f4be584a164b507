#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "common/files.h"
#include "common/frame_layout.h"

namespace camwarp {

// Writes tightly packed 8-bit RGB as a PNG file, whole or not at all.
void write_png(const std::filesystem::path& path, Size size, std::span<const uint8_t> rgb, FileOptions options = {});

// By its extension.
bool is_png_name(const std::filesystem::path& path);

}  // namespace camwarp
