#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "selfdrive/sources/openpilot/events.h"

namespace camwarp {

// Both by openpilot::Video.
inline constexpr std::array<std::string_view, 4> kRouteVideoFiles = {"fcamera.hevc", "ecamera.hevc", "dcamera.hevc",
                                                                     "qcamera.ts"};
inline constexpr std::array<std::string_view, 4> kRouteCameras = {"road", "wide", "driver", "road"};

// A path is empty where there is no such file.
struct RouteSegment {
  int number = 0;
  std::vector<std::filesystem::path> logs;  // Rlogs before qlogs.
  std::array<std::filesystem::path, kRouteVideoFiles.size()> videos;

  const std::filesystem::path& video(openpilot::Video kind) const { return videos[static_cast<size_t>(kind)]; }
};

struct RouteFiles {
  std::string name;
  std::vector<RouteSegment> segments;  // Rising; never empty.

  bool has(openpilot::Video kind) const;
  std::vector<std::filesystem::path> files() const;
};

// `path` is a segment's folder or one of its files; a folder that holds one route, as segment folders or as flat
// downloaded files; or such a folder followed by a route's or a segment's name. Opens no file. Throws InputError if
// that gives no route, or several.
RouteFiles find_route(const std::filesystem::path& path);

// By its name: a log or a video of some segment.
bool is_route_file(const std::filesystem::path& file);

}  // namespace camwarp
