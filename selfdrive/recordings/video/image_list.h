#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace camwarp {

struct ListedImage {
  std::filesystem::path path;
  int64_t index = 0;                // Rises. It skips where numbered images do.
  std::optional<int64_t> stamp_ns;  // All of a series have one, and it rises; or none has.
  std::optional<int64_t> number;    // Where names count frames: the index on their own count.
};

// The images that `names` stand for, in order: several images, or one image, folder, list file, glob or pattern such as
// %04d.png. Empty if it is none of these. Throws InputError if there are none, or if their order is in doubt.
std::vector<ListedImage> list_images(std::span<const std::string> names);

// The lines of a list file, each a path or a time and a path. `name` is for messages.
std::vector<ListedImage> parse_image_list(std::string_view text, std::string_view name);

}  // namespace camwarp
