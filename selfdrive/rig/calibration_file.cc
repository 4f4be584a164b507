#include "selfdrive/rig/calibration_file.h"

#include <cmath>

#include "selfdrive/rig/calibration_formats.h"

namespace camwarp {
namespace {

// OpenCV writes `//` comments into JSON.
std::string without_comments(std::string_view json) {
  std::string text(json);
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') quoted = !quoted;
    if (quoted && text[i] == '\\') ++i;
    if (quoted || text.compare(i, 2, "//") != 0) continue;
    for (; i < text.size() && text[i] != '\n' && text[i] != '\r'; ++i) text[i] = ' ';
  }
  return text;
}

CalibrationEntries entries_of(std::string_view name, std::string_view text, std::optional<LensModel> model) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const size_t start = text.find_first_not_of(std::string_view(" \t\r\n\xFF\xFE\0", 7));
  if (start == std::string_view::npos) refuse("{} is empty; restore it or calibrate again", name);
  if (text[start] == '<') return entries_of_document(Node::from_xml(name, text), model);
  if (text[start] == '{') return entries_of_document(Node::from_yaml(name, without_comments(text)), model);
  if (CalibrationEntries entries = entries_of_hugin(name, text); !entries.empty()) return entries;
  if (CalibrationEntries entries = entries_of_kitti(name, text); !entries.empty()) return entries;
  return entries_of_document(Node::from_yaml(name, text), model);
}

const CalibrationEntry& choose(std::string_view name, const CalibrationEntries& entries,
                               const std::optional<std::string>& camera) {
  std::vector<const CalibrationEntry*> matches;
  for (const CalibrationEntry& entry : entries) {
    if (!camera || std::ranges::count(entry.names, lower_case(*camera), lower_case) > 0) matches.push_back(&entry);
  }
  if (matches.size() == 1) return *matches[0];
  if (entries[0].names.empty()) refuse("{} holds one camera, with no name; remove `camera:`", name);

  const bool none = matches.empty();
  std::vector<std::string> names;
  for (size_t i = 0; i < (none ? entries.size() : matches.size()) && i < 12; ++i) {
    names.push_back((none ? entries[i] : *matches[i]).names[0]);
  }
  if (names.size() < (none ? entries.size() : matches.size())) names.emplace_back("...");
  if (none) refuse("{} has no camera \"{}\"; set `camera:` to one of {}", name, *camera, listed(names));
  refuse("{} holds {} cameras{}; choose with `camera:` beside `file:`, one of {}", name, matches.size(),
         camera ? fmt::format(" that \"{}\" could mean", *camera) : "", listed(names));
}

}  // namespace

Lens lens_from_matrix(const Mat3& matrix) {
  if (matrix == Mat3{}) refuse("the camera matrix is all zeros: this camera was never calibrated");
  if (matrix[3] != 0 || matrix[6] != 0 || matrix[7] != 0 || matrix[8] != 1) {
    refuse("a camera matrix reads [fx, skew, cx, 0, fy, cy, 0, 0, 1] and this does not; is it transposed or cut?");
  }
  return {.focal_px = {matrix[0], matrix[4]}, .center_px = {matrix[2], matrix[5]}, .skew_px = matrix[1]};
}

void CalibratedCamera::cut_to(const Rect& part) {
  if (size && (part.x + part.size.width > size->width || part.y + part.size.height > size->height)) {
    refuse("[{}, {}, {}, {}] does not lie inside the calibrated image of {}x{}", part.x, part.y, part.size.width,
           part.size.height, size->width, size->height);
  }
  size = part.size;
  lens.center_px = {lens.center_px[0] - part.x, lens.center_px[1] - part.y};
  if (crop) crop = Rect{crop->x - part.x, crop->y - part.y, crop->size};
  if (crop_circle) crop_circle->center_px = {crop_circle->center_px[0] - part.x, crop_circle->center_px[1] - part.y};
}

void CalibratedCamera::scale_to(Size new_size, const Vec2& factor) {
  const auto scaled = [&](const Vec2& p) {
    return Vec2{(p[0] + 0.5) * factor[0] - 0.5, (p[1] + 0.5) * factor[1] - 0.5};
  };
  const auto edge = [&](int value, int axis) {
    return static_cast<int>(std::clamp(std::round(value * factor[axis]), -1e6, 1e6));
  };
  size = new_size;
  lens.focal_px = {lens.focal_px[0] * factor[0], lens.focal_px[1] * factor[1]};
  lens.center_px = scaled(lens.center_px);
  lens.skew_px *= factor[0];
  if (crop) crop = Rect{edge(crop->x, 0), edge(crop->y, 1), {edge(crop->size.width, 0), edge(crop->size.height, 1)}};
  if (crop_circle) {
    crop_circle = Circle{scaled(crop_circle->center_px), crop_circle->radius_px * std::min(factor[0], factor[1])};
  }
}

CalibratedCamera read_calibration(std::string_view name, std::string_view text, const CalibrationChoice& choice) {
  const CalibrationEntries entries = entries_of(name, text, choice.model);
  if (entries.empty()) {
    refuse(
        "{} holds no camera matrix: it is cut short, or not a ROS, OpenCV, Kalibr, KITTI, nuScenes or Hugin "
        "calibration{}",
        name, text.starts_with("\xFF\xFE") ? ". It is saved as UTF-16; KITTI and Hugin files must be UTF-8" : "");
  }
  const CalibratedCamera camera = choose(name, entries, choice.camera).read();
  if (choice.model && *choice.model != camera.lens.model) {
    refuse("{} says that the lens is {}, but the rig says `model: {}`; remove that key or correct the file", name,
           name_of(camera.lens.model), name_of(*choice.model));
  }
  try {
    camera.lens.check();
  } catch (const InputError& error) {
    refuse("{}: {}", name, error.what());
  }
  return camera;
}

}  // namespace camwarp
