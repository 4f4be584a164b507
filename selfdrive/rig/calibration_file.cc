#include "selfdrive/rig/calibration_file.h"

#include <cctype>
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

// OpenCV reads `key:value` in its YAML, and ORB-SLAM's files have that.
std::string with_spaces_after_keys(std::string_view yaml) {
  std::string text;
  bool in_key = true;
  for (size_t i = 0; i < yaml.size(); ++i) {
    const unsigned char c = yaml[i];
    text += yaml[i];
    if (in_key && c == ':' && i + 1 < yaml.size() && std::isgraph(static_cast<unsigned char>(yaml[i + 1]))) text += ' ';
    in_key = c == '\n' || c == '\r' || (in_key && (std::isalnum(c) || c == '_' || c == '.' || c == ' '));
  }
  return text;
}

std::string_view encoding_hint(std::string_view text) {
  return text.starts_with("\xFF\xFE") ? " It is saved as UTF-16; save it as UTF-8." : "";
}

Node parse_document(std::string_view name, std::string_view text, char first) {
  try {
    if (first == '<') return Node::from_xml(name, text);
    if (first == '{') return Node::from_yaml(name, without_comments(text));
    return Node::from_yaml(name, text.starts_with("%YAML") ? with_spaces_after_keys(text) : std::string(text));
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find("not valid") == std::string_view::npos) throw;
    refuse("{}. If the file is whole, it is of an unknown format.{} {}", error.what(), encoding_hint(text),
           kTypeTheLens);
  }
}

CalibrationEntries entries_of(std::string_view name, std::string_view text, const CalibrationChoice& choice) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  const size_t start = text.find_first_not_of(std::string_view(" \t\r\n\xFF\xFE\0", 7));
  if (start == std::string_view::npos) refuse("{} is empty; restore it or calibrate again", name);
  if (const auto arrays = document_of_npz(name, text)) return entries_of_document(*arrays, choice);
  if (CalibrationEntries entries = entries_of_colmap(name, text); !entries.empty()) return entries;
  const char first = text[start];
  if (first != '<' && first != '{') {
    if (const auto sections = document_of_ini(name, text)) return entries_of_document(*sections, choice);
    if (CalibrationEntries entries = entries_of_hugin(name, text); !entries.empty()) return entries;
    if (CalibrationEntries entries = entries_of_kitti(name, text, choice); !entries.empty()) return entries;
  }
  const Node root = parse_document(name, text, first);
  if (CalibrationEntries entries = entries_of_document(root, choice); !entries.empty()) return entries;
  return entries_of_named_numbers(root, choice);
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
  for (const Mat3& m : {matrix, transposed(matrix)}) {
    if (m[3] != 0 || m[6] != 0 || m[7] != 0 || m[8] != 1) continue;
    return {.focal_px = {m[0], m[4]}, .center_px = {m[2], m[5]}, .skew_px = m[1]};
  }
  refuse("a camera matrix reads [fx, skew, cx, 0, fy, cy, 0, 0, 1], or is that transposed, and this is neither");
}

void refuse_lens_model(const Node& model) {
  model.fail("the model \"{:.40}\" is not supported; camwarp has {}", model.text(), listed(kLensModelNames));
}

bool CalibratedCamera::has_stray_center() const {
  // A calibration at two thirds of the frames' size is off by a sixth. Real lenses stay well within that.
  constexpr double kMostOfSide = 0.15;
  if (!size) return false;
  const Rect seen = crop.value_or(Rect{.size = *size});
  const Vec2 middle = crop_circle ? crop_circle->center_px
                                  : Vec2{seen.x + (seen.size.width - 1) / 2.0, seen.y + (seen.size.height - 1) / 2.0};
  return std::abs(lens.center_px[0] - middle[0]) > kMostOfSide * size->width + 0.5 ||
         std::abs(lens.center_px[1] - middle[1]) > kMostOfSide * size->height + 0.5;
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
  const CalibrationEntries entries = entries_of(name, text, choice);
  if (entries.empty()) {
    refuse(
        "{} is of an unknown format, or cut short.{} camwarp reads the calibrations of ROS, OpenCV, Kalibr, EuRoC, "
        "KITTI, nuScenes, WoodScape, Autoware, VINS, ORB-SLAM, Basalt, COLMAP, DepthAI, Hugin and MATLAB (as JSON). {}",
        name, encoding_hint(text), kTypeTheLens);
  }
  CalibratedCamera camera = choose(name, entries, choice.camera).read();
  if (choice.model == LensModel::kPinhole && camera.lens.is_ideal()) camera.lens.model = LensModel::kPinhole;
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
