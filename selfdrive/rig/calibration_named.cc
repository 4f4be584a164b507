// Calibrations that give each number a name or a place: VINS, ORB-SLAM, Basalt, COLMAP, DepthAI and WoodScape.

#include <algorithm>
#include <cctype>
#include <map>

#include "selfdrive/rig/calibration_formats.h"

namespace camwarp {
namespace {

// `numbers` has the tool's names for fx, fy, cx, cy and then our coefficients. A number stands for itself, and a name
// that ends in ? is 0 if it is absent.
struct NamedLens {
  std::string_view type;
  LensModel model;
  std::string_view numbers;
};

constexpr auto kVinsLenses = std::to_array<NamedLens>({
    {"PINHOLE", LensModel::kRadtan, "fx fy cx cy k1 k2 p1 p2"},
    {"PINHOLE_FULL", LensModel::kRadtan, "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"},
    {"KANNALA_BRANDT", LensModel::kFisheye, "mu mv u0 v0 k2 k3 k4 k5"},
    {"MEI", LensModel::kOmni, "gamma1 gamma2 u0 v0 xi k1 k2 p1 p2"},
});

constexpr auto kOrbSlamLenses = std::to_array<NamedLens>({
    {"PinHole", LensModel::kRadtan, "fx fy cx cy k1? k2? p1? p2? k3?"},
    {"Rectified", LensModel::kPinhole, "fx fy cx cy"},
    {"KannalaBrandt8", LensModel::kFisheye, "fx fy cx cy k1 k2 k3 k4"},
});

constexpr auto kBasaltLenses = std::to_array<NamedLens>({
    {"pinhole", LensModel::kPinhole, "fx fy cx cy"},
    {"pinhole-radtan8", LensModel::kRadtan, "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"},
    {"kb4", LensModel::kFisheye, "fx fy cx cy k1 k2 k3 k4"},
    {"ds", LensModel::kDoubleSphere, "fx fy cx cy xi alpha"},
    {"eucm", LensModel::kEucm, "fx fy cx cy alpha beta"},
    {"ucm", LensModel::kEucm, "fx fy cx cy alpha 1"},
});

// In the order of COLMAP's ids. Its files have the numbers in the order in which the names first come here.
constexpr auto kColmapLenses = std::to_array<NamedLens>({
    {"SIMPLE_PINHOLE", LensModel::kPinhole, "f f cx cy"},
    {"PINHOLE", LensModel::kPinhole, "fx fy cx cy"},
    {"SIMPLE_RADIAL", LensModel::kRadtan, "f f cx cy k 0 0 0"},
    {"RADIAL", LensModel::kRadtan, "f f cx cy k1 k2 0 0"},
    {"OPENCV", LensModel::kRadtan, "fx fy cx cy k1 k2 p1 p2"},
    {"OPENCV_FISHEYE", LensModel::kFisheye, "fx fy cx cy k1 k2 k3 k4"},
    {"FULL_OPENCV", LensModel::kRadtan, "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"},
    {"FOV"},
    {"SIMPLE_RADIAL_FISHEYE", LensModel::kFisheye, "f f cx cy k 0 0 0"},
    {"RADIAL_FISHEYE", LensModel::kFisheye, "f f cx cy k1 k2 0 0"},
    {"THIN_PRISM_FISHEYE"},
    {"RAD_TAN_THIN_PRISM_FISHEYE"},
    {"SIMPLE_DIVISION"},
    {"DIVISION"},
    {"SIMPLE_FISHEYE", LensModel::kFisheye, "f f cx cy 0 0 0 0"},
    {"FISHEYE", LensModel::kFisheye, "fx fy cx cy 0 0 0 0"},
    {"EUCM", LensModel::kEucm, "fx fy cx cy alpha beta"},
    {"EQUIRECTANGULAR"},
});

constexpr size_t kMostCameras = 1 << 16;

NamedLens row_called(std::span<const NamedLens> rows, const Node& type) {
  for (const NamedLens& row : rows) {
    if (lower_case(row.type) == lower_case(type.text()) && !row.numbers.empty()) return row;
  }
  refuse_lens_model(type);
}

// k1, p2, s3 and the like.
bool is_term_name(std::string_view key) {
  return key.size() == 2 && std::string_view("kps").find(key[0]) != std::string_view::npos &&
         std::isdigit(static_cast<unsigned char>(key[1])) != 0;
}

// The numbers may lie in any of `maps`.
Lens named_lens(const NamedLens& row, const std::vector<Node>& maps) {
  std::vector<double> values;
  std::vector<std::string_view> keys;
  for (const std::string_view word : split(row.numbers)) {
    const std::string_view key = keys.emplace_back(word.substr(0, word.find('?')));
    const auto map = std::ranges::find_if(maps, [&](const Node& node) { return node.find(key).has_value(); });
    const std::optional<double> otherwise = word.ends_with('?') ? 0 : parse_number(word);
    if (map == maps.end() && !otherwise) maps[0].fail("this {} lens has no `{}`; is the file cut?", row.type, key);
    values.push_back(map == maps.end() ? otherwise.value_or(0) : map->at(key).number());
  }
  for (const Node& map : maps) {
    for (const auto& [key, value] : map.entries()) {
      if (!is_term_name(key) || std::ranges::count(keys, key) > 0 || value.number() == 0) continue;
      value.fail("is a distortion term that a {} lens does not have. {}", row.type, kTypeTheLens);
    }
  }
  Lens lens = {row.model, {values[0], values[1]}, {values[2], values[3]}};
  lens.set_coefficients(std::span(values).subspan(4));
  return lens;
}

CalibratedCamera read_vins(const Node& root) {
  const NamedLens row = row_called(kVinsLenses, root.at("model_type"));
  std::vector<Node> maps = {root.at("projection_parameters")};
  for (const std::string_view key : {"distortion_parameters", "mirror_parameters"}) {
    if (const auto map = root.find(key)) maps.push_back(*map);
  }
  return {named_lens(row, maps), size_in(root)};
}

// Keys such as Camera1.fx. `Camera.` has the type and size of all. LEFT and RIGHT are a pair before rectification.
CalibrationEntries entries_of_orb_slam(const Node& root, const CalibrationChoice& choice) {
  std::map<std::string, std::vector<Node::Entry>> groups;
  for (const auto& [key, value] : root.entries()) {
    const size_t dot = key.find('.');
    if (dot != std::string::npos) groups[key.substr(0, dot)].push_back({key.substr(dot + 1), value});
  }
  const auto group = [&](const std::string& name) { return Node::of_entries(root.place(), groups[name]); };
  const Node common = group("Camera");
  CalibrationEntries entries;
  for (const std::string name : {"Camera", "Camera1", "Camera2", "LEFT", "RIGHT"}) {
    const Node own = group(name);
    if (own.find("K")) {
      entries.push_back({{name}, [=] { return read_matrix_and_terms(own, "", choice); }});
    } else if (own.find("fx")) {
      entries.push_back({{name, name == "Camera2" ? "2" : "1"}, [=] {
                           const std::optional<Node> type = common.find("type");
                           const NamedLens& row = type ? row_called(kOrbSlamLenses, *type) : kOrbSlamLenses[0];
                           return CalibratedCamera{named_lens(row, {own}), size_in(common)};
                         }});
    }
  }
  return entries;
}

CalibrationEntries entries_of_basalt(const Node& file) {
  CalibrationEntries entries;
  for (const Node& camera : file.at("intrinsics").items()) {
    const size_t index = entries.size();
    entries.push_back({{std::to_string(index), fmt::format("cam{}", index)}, [=] {
                         const Node resolution = file.at("resolution");
                         if (index >= resolution.items().size()) resolution.fail("has no size for camera {}", index);
                         const Node::Entry size = {"resolution", resolution.items()[index]};
                         return CalibratedCamera{
                             named_lens(row_called(kBasaltLenses, camera.at("camera_type")), {camera.at("intrinsics")}),
                             size_in(Node::of_entries(file.place(), {&size, 1}))};
                       }});
  }
  return entries;
}

CalibratedCamera read_depthai(const Node& camera, const CalibrationChoice& choice) {
  constexpr std::array<std::string_view, 5> kTypes = {"radtan", "fisheye", "equirectangular", "radial division",
                                                      "cylindrical"};
  const std::optional<Node> type = camera.find("cameraType");
  std::vector<Node::Entry> keys = camera.entries();
  keys.push_back({"distortion_model", Node::of_text("", kTypes[type ? type->integer(0, kTypes.size() - 1) : 0])});
  return read_matrix_and_terms(Node::of_entries(camera.place(), keys), "", choice);
}

CalibrationEntries entries_of_depthai(const Node& cameras, const CalibrationChoice& choice) {
  constexpr std::array<std::string_view, 3> kSocketNames = {"rgb", "left", "right"};
  CalibrationEntries entries;
  for (const Node& pair : cameras.items()) {
    if (!pair.is_list() || pair.size() != 2) pair.fail("expected a socket's number and its camera");
    const Node camera = pair.items()[1];
    const int socket = pair.items()[0].integer(0, 25);
    entries.push_back({{std::to_string(socket), fmt::format("CAM_{:c}", 'A' + socket)},
                       [=] { return read_depthai(camera, choice); }});
    if (socket < std::ssize(kSocketNames)) entries.back().names.emplace_back(kSocketNames[socket]);
  }
  return entries;
}

CalibratedCamera read_woodscape(const Node& root) {
  const Node lens = root.at("intrinsic");
  if (const auto model = lens.find("model"); model && model->text() != "radial_poly") refuse_lens_model(*model);
  const auto number = [&](std::string_view key) { return lens.at(key).number(); };
  if (lens.find("k5") && number("k5") != 0) lens.at("k5").fail("camwarp's woodscape lens has four terms");
  const Size size = {lens.at("width").integer(1, kMaxSidePx), lens.at("height").integer(1, kMaxSidePx)};
  const double k1 = lens.at("k1").positive();
  CalibratedCamera camera = {
      {.model = LensModel::kWoodscape,
       .focal_px = {k1, k1 * number("aspect_ratio")},
       .center_px = {(size.width - 1) / 2.0 + number("cx_offset"), (size.height - 1) / 2.0 + number("cy_offset")},
       .coefficients = {number("k2") / k1, number("k3") / k1, number("k4") / k1}},
      size};
  if (const auto mount = root.find("extrinsic")) {
    const Node turn = mount->at("quaternion");
    const auto xyzw = turn.numbers<4>();
    const Mat3 vehicle_from_optical = turn.blame([&] { return Pose::from_quaternion_xyzw(xyzw); }).vehicle_from_body;
    camera.pose = Pose::from_optical(vehicle_from_optical, mount->at("translation").numbers<3>());
  }
  return camera;
}

std::vector<std::string_view> colmap_order(const NamedLens& row) {
  std::vector<std::string_view> names;
  for (const std::string_view word : split(row.numbers)) {
    if (!parse_number(word) && std::ranges::count(names, word) == 0) names.push_back(word);
  }
  return names;
}

// `words` are a line of cameras.txt: id, model, width, height and the model's numbers.
CalibratedCamera read_colmap(const std::string& place, const std::vector<std::string_view>& words) {
  const auto node = [&](size_t index) { return Node::of_text(place, words[index]); };
  const NamedLens row = row_called(kColmapLenses, node(1));
  const std::vector<std::string_view> names = colmap_order(row);
  if (words.size() != 4 + names.size()) {
    refuse("{}: a {} camera has a size and {} numbers; is the file cut?", place, row.type, names.size());
  }
  std::vector<Node::Entry> numbers;
  for (const std::string_view name : names) numbers.push_back({std::string(name), node(4 + numbers.size())});
  CalibratedCamera camera = {named_lens(row, {Node::of_entries(place, numbers)}),
                             Size{node(2).integer(1, kMaxSidePx), node(3).integer(1, kMaxSidePx)}};
  // COLMAP puts the first pixel's centre at 0.5.
  for (double& value : camera.lens.center_px) value -= 0.5;
  return camera;
}

// cameras.bin as cameras.txt.
std::string colmap_text(std::string_view name, std::string_view bytes) {
  std::string text;
  for (auto count = take_little_endian<uint64_t>(name, bytes); count > 0; --count) {
    const auto id = take_little_endian<uint32_t>(name, bytes), model = take_little_endian<uint32_t>(name, bytes);
    if (model >= kColmapLenses.size()) return "";
    const NamedLens row = row_called(kColmapLenses, Node::of_text(name, kColmapLenses[model].type));
    text += fmt::format("{} {}", id, row.type);
    for (int side = 0; side < 2; ++side) text += fmt::format(" {}", take_little_endian<uint64_t>(name, bytes));
    for (size_t left = colmap_order(row).size(); left > 0; --left) {
      text += fmt::format(" {}", take_little_endian<double>(name, bytes));
    }
    text += '\n';
  }
  return bytes.empty() ? text : "";
}

}  // namespace

CalibrationEntries entries_of_colmap(std::string_view name, std::string_view bytes) {
  // The binary form begins with its number of cameras, in eight bytes.
  const bool is_binary = bytes.size() > 8 && bytes.substr(2, 6) == std::string(6, '\0');
  const std::string converted = is_binary ? colmap_text(name, bytes) : "";
  CalibrationEntries entries;
  for (std::string_view text = is_binary ? converted : bytes; !text.empty();) {
    const size_t end = text.find_first_of("\r\n");
    const std::string_view whole_line = text.substr(0, end), line = whole_line.substr(0, whole_line.find('#'));
    text.remove_prefix(std::min(whole_line.size() + 1, text.size()));
    if (line.size() > 1024) return {};
    const std::vector<std::string_view> words = split(line);
    if (words.empty()) continue;
    const bool is_camera = words.size() > 1 && parse_number(words[0]) && words[1][0] >= 'A' && words[1][0] <= 'Z';
    if (!is_camera && entries.empty()) return {};
    if (!is_camera || end == std::string_view::npos) {
      refuse("{} is cut short or damaged, or lacks its last line break: \"{:.40}\"", name, line);
    }
    if (entries.size() == kMostCameras) refuse("{} has more than {} cameras; keep yours", name, kMostCameras);
    entries.push_back(
        {{std::string(words[0])}, [place = fmt::format("{}: camera {}", name, words[0]), own = std::string(line)] {
           return read_colmap(place, split(own));
         }});
  }
  return entries;
}

CalibrationEntries entries_of_named_numbers(const Node& root, const CalibrationChoice& choice) {
  if (!root.is_map()) return {};
  const auto named_by = [&](std::string_view key, CalibratedCamera (&read)(const Node&)) {
    CalibrationEntry entry = {.read = [root, function = &read] { return function(root); }};
    if (const auto name = root.find(key); name && name->is_scalar()) entry.names = {name->text()};
    return CalibrationEntries{entry};
  };
  if (root.find("model_type") && (root.find("projection_parameters") || root.find("image_width"))) {
    return named_by("camera_name", read_vins);
  }
  if (const auto lens = root.find("intrinsic"); lens && lens->find("cx_offset"))
    return named_by("name", read_woodscape);
  if (const auto file = root.find("value0"); file && file->find("intrinsics")) return entries_of_basalt(*file);
  if (const auto cameras = root.find("cameraData")) return entries_of_depthai(*cameras, choice);
  return entries_of_orb_slam(root, choice);
}

}  // namespace camwarp
