#include "selfdrive/recordings/route/route_files.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <map>
#include <optional>
#include <span>

#include "common/error.h"

namespace camwarp {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 6> kLogFiles = {"rlog", "rlog.zst", "rlog.bz2", "qlog", "qlog.zst", "qlog.bz2"};
constexpr std::string_view kSeparator = "--";

struct SegmentName {
  std::string route;
  int number = 0;

  bool operator==(const SegmentName&) const = default;
};

// From "ROUTE--N", or a bare "N" inside a route's folder.
std::optional<SegmentName> parse_segment_name(std::string_view name) {
  const size_t split = name.rfind(kSeparator);
  const std::string_view digits = split == name.npos ? name : name.substr(split + kSeparator.size());
  int number = -1;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  // A newer route's own name ends in ten hex digits, which may all be decimal.
  constexpr size_t kMaxDigits = 6;
  if (error != std::errc() || end != digits.end() || number < 0 || digits.size() > kMaxDigits) return std::nullopt;
  return SegmentName{std::string(split == name.npos ? "" : name.substr(0, split)), number};
}

struct FileName {
  std::optional<SegmentName> segment;  // Of a flat download, "DONGLE|ROUTE--N--rlog.bz2".
  std::string kind;                    // "rlog.bz2"
};

FileName parse_file_name(const fs::path& file) {
  const std::string name = file.filename();
  const size_t split = name.rfind(kSeparator);
  FileName parsed{.kind = name};
  if (split != name.npos) parsed = {parse_segment_name(name.substr(0, split)), name.substr(split + kSeparator.size())};
  for (char& c : parsed.kind) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return parsed;
}

// Its place in kLogFiles or kRouteVideoFiles, or their size.
size_t place_in(std::span<const std::string_view> kinds, std::string_view kind) {
  return static_cast<size_t>(std::ranges::find(kinds, kind) - kinds.begin());
}

bool is_route_kind(std::string_view kind) {
  return place_in(kLogFiles, kind) < kLogFiles.size() || place_in(kRouteVideoFiles, kind) < kRouteVideoFiles.size();
}

std::vector<fs::path> entries(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> paths;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    // macOS leaves a hidden twin of each file on foreign disks.
    if (!entry->path().filename().string().starts_with('.')) paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

// Gathers the files of the segments that `wanted` accepts.
template <typename Wanted>
std::map<std::string, std::map<int, RouteSegment>> gather(const fs::path& folder, Wanted wanted) {
  std::map<std::string, std::map<int, RouteSegment>> routes;
  const auto add = [&](const SegmentName& name, const fs::path& file, std::string_view kind) {
    if (!is_route_kind(kind)) return;
    RouteSegment& segment = routes[name.route][name.number];
    segment.number = name.number;
    if (const size_t video = place_in(kRouteVideoFiles, kind); video < segment.videos.size()) {
      segment.videos[video] = file;
    } else {
      segment.logs.push_back(file);
      std::ranges::sort(segment.logs, {},
                        [](const fs::path& log) { return place_in(kLogFiles, parse_file_name(log).kind); });
    }
  };

  std::error_code error;
  const std::string own_name = fs::weakly_canonical(folder, error).filename();
  const SegmentName own = parse_segment_name(own_name).value_or(SegmentName{own_name, 0});
  for (const fs::path& path : entries(folder)) {
    if (!fs::is_directory(path, error)) {
      const FileName file = parse_file_name(path);
      if (wanted(file.segment.value_or(own))) add(file.segment.value_or(own), path, file.kind);
    } else if (const auto name = parse_segment_name(path.filename().string()); name && wanted(*name)) {
      for (const fs::path& file : entries(path)) add(*name, file, parse_file_name(file).kind);
    }
  }
  return routes;
}

// Whether `name` is the route's, with or without the device's id before it.
bool names_route(std::string_view name, std::string_view route) {
  return route == name || route.ends_with(fmt::format("|{}", name)) || route.ends_with(fmt::format("_{}", name));
}

}  // namespace

bool RouteFiles::has(openpilot::Video kind) const {
  return std::ranges::any_of(segments, [&](const RouteSegment& segment) { return !segment.video(kind).empty(); });
}

std::vector<fs::path> RouteFiles::files() const {
  std::vector<fs::path> all;
  for (const RouteSegment& segment : segments) {
    all.insert(all.end(), segment.logs.begin(), segment.logs.end());
    std::ranges::remove_copy(segment.videos, std::back_inserter(all), fs::path());
  }
  return all;
}

RouteFiles find_route(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error == std::errc::permission_denied) refuse("cannot open {}: {}", path.string(), error.message());
  const fs::path folder = is_directory(status) ? path : path.has_parent_path() ? path.parent_path() : ".";
  const std::string name = path.filename();
  const FileName file = parse_file_name(path);
  if (exists(status) && !is_directory(status) && !is_route_kind(file.kind)) {
    refuse(
        "{} is neither a camwarp log nor a file of an openpilot route. For video, give --config RIG --input CAMERA={}.",
        path.string(), path.string());
  }

  const std::optional<SegmentName> named = exists(status) ? file.segment : parse_segment_name(name);
  auto routes = gather(folder, [&](const SegmentName& segment) {
    if (is_directory(status)) return true;
    if (exists(status)) return !named || segment == *named;
    return names_route(name, segment.route) ||
           (named && names_route(named->route, segment.route) && named->number == segment.number);
  });

  if (routes.empty() && !exists(status))
    refuse("cannot open {}: there is no such file, folder or route", path.string());
  if (routes.empty()) {
    refuse("{} holds neither a camwarp log nor an openpilot route (rlog or qlog, with fcamera.hevc or qcamera.ts)",
           path.string());
  }
  if (routes.size() > 1) {
    refuse("{} holds {} routes. Name one, as in '{}'.", path.string(), routes.size(),
           (folder / routes.rbegin()->first).string());
  }
  RouteFiles route{routes.begin()->first.empty() ? fs::weakly_canonical(folder, error).filename().string()
                                                 : routes.begin()->first};
  for (auto& [number, segment] : routes.begin()->second) route.segments.push_back(std::move(segment));
  return route;
}

bool is_route_file(const fs::path& file) { return is_route_kind(parse_file_name(file).kind); }

}  // namespace camwarp
