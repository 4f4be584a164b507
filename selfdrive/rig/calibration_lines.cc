// Calibrations kept as lines of text: KITTI, Hugin and ROS's .ini.

#include <cctype>
#include <cmath>
#include <map>
#include <memory>
#include <utility>

#include "selfdrive/rig/calibration_formats.h"
#include "transforms/geometry/trig.h"

namespace camwarp {
namespace {

struct Line {
  int number = 0;
  std::string_view text;
  bool ended = true;  // By a line break.
};

// Calls `visit` with each line that is not blank, trimmed.
template <typename Visit>
void for_each_line(std::string_view text, const Visit& visit) {
  for (int number = 1; !text.empty(); ++number) {
    const size_t end = text.find_first_of("\r\n");
    const std::string_view line = text.substr(0, end);
    if (const size_t first = line.find_first_not_of(" \t"); first != std::string_view::npos) {
      visit(Line{number, line.substr(first, line.find_last_not_of(" \t") + 1 - first), end != std::string_view::npos});
    }
    text.remove_prefix(std::min(line.size() + (text.substr(line.size()).starts_with("\r\n") ? 2 : 1), text.size()));
  }
}

int whole(std::string_view name, const Line& line, double value, int low, int high) {
  if (value != std::trunc(value) || value < low || value > high) {
    refuse("{}:{}: expected a whole number from {} to {}, not {}", name, line.number, low, high, value);
  }
  return static_cast<int>(value);
}

struct KittiFile {
  std::string_view name;
  std::map<std::string, Line> lines;  // What follows the colon, by the key in lower case.

  const Line& line(const std::string& key) const {
    const auto found = lines.find(lower_case(key));
    if (found == lines.end()) refuse("{} has no {} line; is the file cut?", name, key);
    return found->second;
  }

  std::vector<double> numbers(const std::string& key, size_t count) const {
    std::vector<double> values;
    for (const std::string_view word : split(line(key).text.substr(0, line(key).text.find('#')))) {
      const std::optional<double> value = parse_number(word);
      if (!value) refuse("{}:{}: {}: expected a finite number, not \"{:.40}\"", name, line(key).number, key, word);
      values.push_back(*value);
    }
    if (values.size() != count) {
      refuse("{}:{}: {} has {} numbers, not {}; is the file cut?", name, line(key).number, key, values.size(), count);
    }
    return values;
  }

  Size size(const std::string& key) const {
    const std::vector<double> sides = numbers(key, 2);
    return {whole(name, line(key), sides[0], 1, kMaxSidePx), whole(name, line(key), sides[1], 1, kMaxSidePx)};
  }

  Lens lens(const std::string& key, size_t columns) const {
    const std::vector<double> values = numbers(key, 3 * columns);
    Mat3 matrix;
    for (size_t i = 0; i < matrix.size(); ++i) matrix[i] = values[i / 3 * columns + i % 3];
    try {
      return lens_from_matrix(matrix);
    } catch (const InputError& error) {
      refuse("{}:{}: {}: {}", name, line(key).number, key, error.what());
    }
  }

  // The rectified cameras all look straight ahead, and R_rect says how far a raw one is turned from that.
  Pose unrectified_pose(const std::string& key) const {
    Mat3 rectified_from_raw;
    std::ranges::copy(numbers(key, rectified_from_raw.size()), rectified_from_raw.begin());
    const Pose pose = Pose::from_optical(product(transposed(Pose{}.optical_from_vehicle()), rectified_from_raw));
    if (!pose.is_valid()) refuse("{}:{}: {} is not a rotation; is the file cut?", name, line(key).number, key);
    return pose;
  }

  CalibratedCamera unrectified(const std::string& id, bool with_pose) const {
    CalibratedCamera camera = {lens("K_" + id, 3), size("S_" + id)};
    // The last term could have lost its exponent and still be a number.
    if (const Line& terms = line("D_" + id); !terms.ended) {
      refuse("{}:{}: the file ends inside D_{}; it is cut short, or lacks its last line break", name, terms.number, id);
    }
    camera.lens.model = LensModel::kRadtan;
    camera.lens.set_coefficients(numbers("D_" + id, 5));
    if (with_pose && lines.contains("r_rect_" + id)) camera.pose = unrectified_pose("R_rect_" + id);
    return camera;
  }
};

// The `i` lines of a project. Each word is a variable's letters, then its value or "=N" for that of image N.
struct HuginFile {
  std::string_view name;
  std::vector<Line> images;

  std::optional<std::string_view> own_word(size_t image, std::string_view variable) const {
    const std::string_view text = images[image].text;
    bool quoted = false;
    for (const std::string_view word : split(text.substr(1))) {
      if (!quoted && word.starts_with(variable)) {
        const std::string_view value = word.substr(variable.size());
        if (value.empty() || !std::isalpha(static_cast<unsigned char>(value[0])) || lower_case(value) == "nan" ||
            lower_case(value) == "inf") {
          return value;
        }
      }
      quoted ^= std::ranges::count(word, '"') % 2 == 1;
    }
    return std::nullopt;
  }

  double parse(size_t image, std::string_view variable, std::string_view word) const {
    const std::optional<double> value = parse_number(word);
    if (!value) {
      refuse("{}:{}: {}: expected a finite number, not \"{:.40}\"", name, images[image].number, variable, word);
    }
    return *value;
  }

  double number(size_t image, std::string_view variable, std::optional<double> otherwise = 0) const {
    for (int links = 0; links < 64; ++links) {
      const std::optional<std::string_view> word = own_word(image, variable);
      if (!word && !otherwise)
        refuse("{}:{}: the image has no `{}`; is the file cut?", name, images[image].number, variable);
      if (!word) return *otherwise;
      if (!word->starts_with('=')) return parse(image, variable, *word);
      image =
          whole(name, images[image], parse(image, variable, word->substr(1)), 0, static_cast<int>(images.size()) - 1);
    }
    refuse("{}:{}: the links of `{}` go round in a circle", name, images[image].number, variable);
  }

  void read_crop(size_t image, CalibratedCamera& camera) const {
    const Line& line = images[image];
    // PanoTools measures the field and centre from a `C` crop, and Hugin from the whole image.
    if (own_word(image, "C"))
      refuse("{}:{}: a `C` crop is ambiguous; save the project again in Hugin", name, line.number);
    const std::optional<std::string_view> word = own_word(image, "S");
    if (!word) return;
    std::vector<int> edges;  // Left, right, top, bottom.
    for (const auto part : split(*word, ","))
      edges.push_back(whole(name, line, parse(image, "S", part), -65536, 65536));
    if (edges.size() != 4 || edges[1] <= edges[0] || edges[3] <= edges[2]) {
      refuse("{}:{}: a crop reads Sleft,right,top,bottom", name, line.number);
    }
    const Rect rect = {edges[0], edges[2], {edges[1] - edges[0], edges[3] - edges[2]}};
    if (camera.lens.model != LensModel::kPtguiCircular) {
      camera.crop = rect;
      return;
    }
    camera.crop_circle = Circle{{(edges[0] + edges[1] - 1) / 2.0, (edges[2] + edges[3] - 1) / 2.0},
                                std::min(rect.size.width, rect.size.height) / 2.0};
  }

  CalibratedCamera read(size_t image) const {
    const Line& line = images[image];
    if (!line.ended && std::ranges::count(line.text, '"') != 2) {
      refuse("{}:{}: the file ends inside an image line; it is cut short", name, line.number);
    }
    const auto required = [&](std::string_view variable) { return number(image, variable, std::nullopt); };
    const Size size = {whole(name, line, required("w"), 1, kMaxSidePx),
                       whole(name, line, required("h"), 1, kMaxSidePx)};
    const double projection = required("f"), field_rad = rad_from_deg(required("v"));
    if (projection != 0 && projection != 2 && projection != 3) {
      refuse(
          "{}:{}: the projection f{} is not supported; camwarp has f0 (rectilinear), f2 (circular fisheye) and f3 "
          "(full-frame fisheye)",
          name, line.number, projection);
    }
    for (const std::string_view variable : {"g", "t", "TrX", "TrY", "TrZ"}) {
      if (number(image, variable) != 0) {
        refuse("{}:{}: shear and translation are not supported; optimise the project with `{}` at 0", name, line.number,
               variable);
      }
    }

    CalibratedCamera camera = {.size = size};
    Lens& lens = camera.lens;
    lens.model = projection == 0   ? LensModel::kPtguiRectilinear
                 : projection == 2 ? LensModel::kPtguiCircular
                                   : LensModel::kPtguiFisheye;
    const double focal_px = size.width / (projection == 0 ? 2 * trig::tan(field_rad / 2) : field_rad);
    lens.focal_px = {focal_px, focal_px};
    lens.center_px = {(size.width - 1) / 2.0 + number(image, "d"), (size.height - 1) / 2.0 + number(image, "e")};
    lens.set_coefficients(std::array{number(image, "a"), number(image, "b"), number(image, "c")});
    lens.unit_radius = std::min(size.width, size.height) / 2.0 / focal_px;
    // Hugin's yaw turns right and its pitch up.
    camera.pose = Pose::from_rpy_deg({number(image, "r"), -number(image, "p"), -number(image, "y")});
    read_crop(image, camera);
    return camera;
  }
};

}  // namespace

CalibrationEntries entries_of_kitti(std::string_view name, std::string_view text, const CalibrationChoice& choice) {
  const auto file = std::make_shared<KittiFile>(KittiFile{name});
  std::optional<Line> repeated;
  for_each_line(text, [&](const Line& line) {
    const size_t colon = line.text.find(':');
    if (colon == std::string_view::npos) return;
    // KITTI's numbers stand bare after the colon, which tells its files from YAML.
    const std::vector<std::string_view> key = split(line.text.substr(0, colon)),
                                        words = split(line.text.substr(colon + 1));
    if (key.size() != 1 || words.size() < 2 || words[0].starts_with("!!") || words[0].starts_with('[')) return;
    if (words[0].starts_with('{') || words[0].starts_with('#') || key[0].starts_with('#')) return;
    const Line values = {line.number, line.text.substr(colon + 1), line.ended};
    if (!file->lines.emplace(lower_case(key[0]), values).second) repeated = line;
  });

  CalibrationEntries entries;
  for (const std::string digit : {"0", "1", "2", "3"}) {
    const std::string id = "0" + digit, folder = "image_" + id;
    if (file->lines.contains("k_" + id)) {
      entries.push_back({{"K_" + id, id, digit, folder}, [=] { return file->unrectified(id, !choice.first_edition); }});
    }
    if (file->lines.contains("p_rect_" + id)) {
      entries.push_back({{"P_rect_" + id, id, digit, folder},
                         [=] { return CalibratedCamera{file->lens("P_rect_" + id, 4), file->size("S_rect_" + id)}; }});
    }
    if (file->lines.contains("p" + digit)) {
      entries.push_back(
          {{"P" + digit, id, digit, "image_" + digit}, [=] { return CalibratedCamera{file->lens("P" + digit, 4)}; }});
    }
  }
  if (repeated && !entries.empty()) refuse("{}:{}: this key is given twice; keep one", name, repeated->number);
  return entries;
}

// A section's name, then keys on lines of their own, each with its numbers below it. [image] holds the size of the
// cameras that follow.
std::optional<Node> document_of_ini(std::string_view name, std::string_view text) {
  constexpr size_t kMostParts = 1024;
  struct Section {
    std::string name;
    std::vector<std::pair<std::string, std::vector<double>>> keys;
  };
  std::vector<Section> sections;
  bool is_ini = false;
  for_each_line(text, [&](const Line& line) { is_ini |= lower_case(line.text.substr(0, 7)) == "[image]"; });
  if (!is_ini) return std::nullopt;
  size_t parts = 0;
  for_each_line(text, [&](const Line& line) {
    const std::string_view content = line.text.substr(0, line.text.find_first_of("#;"));
    if (content.starts_with('[')) sections.push_back({std::string(content.substr(1, content.find(']') - 1))});
    if (sections.empty()) return;
    if ((parts += 1 + content.size() / 256) > kMostParts) refuse("{} is too long for a calibration", name);
    if (content.starts_with('[')) return;
    auto& keys = sections.back().keys;
    std::string key;
    for (const std::string_view word : split(content)) {
      if (const std::optional<double> value = parse_number(word)) {
        if (!key.empty()) keys.push_back({std::exchange(key, ""), {}});
        if (!keys.empty()) keys.back().second.push_back(*value);
      } else if (std::isalpha(static_cast<unsigned char>(word[0])) && word.size() > 3) {
        key += lower_case(word);
      } else {
        refuse("{}:{}: expected a finite number, not \"{:.40}\"", name, line.number, word);
      }
    }
    if (!key.empty()) keys.push_back({key, {}});
  });

  std::vector<Node::Entry> size, cameras;
  for (const Section& section : sections) {
    std::vector<Node::Entry> keys;
    for (const auto& [key, values] : section.keys) {
      const Node list = Node::of_numbers(name, values);
      keys.push_back({key, values.size() == 1 ? list.items()[0] : list});
    }
    if (lower_case(section.name) == "image") size = keys;
    if (std::ranges::count(keys, "cameramatrix", &Node::Entry::key) == 0) continue;
    // This follows the distortion, which is otherwise not known to be whole.
    if (std::ranges::count(keys, "rectification", &Node::Entry::key) == 0) {
      refuse("{}: [{:.40}] has no `rectification`; is the file cut?", name, section.name);
    }
    keys.insert(keys.end(), size.begin(), size.end());
    cameras.push_back({section.name, Node::of_entries(name, keys)});
  }
  return Node::of_entries(name, cameras);
}

CalibrationEntries entries_of_hugin(std::string_view name, std::string_view text) {
  const auto file = std::make_shared<HuginFile>(HuginFile{name});
  for_each_line(text, [&](const Line& line) {
    if (line.text.starts_with("i ") || line.text.starts_with("i\t")) file->images.push_back(line);
  });
  if (file->images.size() > 4096) refuse("{} has more than 4096 images", name);
  CalibrationEntries entries;
  for (size_t image = 0; image < file->images.size(); ++image) {
    entries.push_back({{std::to_string(image)}, [=] { return file->read(image); }});
  }
  return entries;
}

}  // namespace camwarp
