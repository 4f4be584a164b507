// Calibrations kept as YAML, JSON or XML: ROS, OpenCV, Kalibr and nuScenes.

#include <cmath>

#include "selfdrive/rig/calibration_formats.h"

namespace camwarp {
namespace {

using Keys = std::initializer_list<std::string_view>;

// Programs spell one key as camera_matrix, cameraMatrix or Camera_Matrix.
std::string plain(std::string_view key) {
  std::string result = lower_case(key);
  std::erase_if(result, [](char c) { return c == '_' || c == '-' || c == ' '; });
  return result;
}

// The first of `keys`, each followed by `suffix`, that the map has.
std::optional<Node> find_any(const Node& map, Keys keys, std::string_view suffix = "") {
  if (!map.is_map()) return std::nullopt;
  const std::vector<Node::Entry> entries = map.entries();
  for (const std::string_view key : keys) {
    for (const auto& [name, value] : entries) {
      if (plain(name) == plain(key).append(suffix)) return value;
    }
  }
  return std::nullopt;
}

// A list, a list of rows, or {rows, cols, data}.
std::vector<double> values_of(const Node& node) {
  if (!node.is_map()) return node.numbers();
  const std::vector<double> values = node.at("data").numbers();
  const std::optional<Node> rows = node.find("rows"), cols = node.find("cols");
  // Too many are let by: ROS's own tools write `cols: 5` above eight terms.
  if (rows && cols && static_cast<double>(values.size()) < rows->number() * cols->number()) {
    node.fail("has {} numbers for {} rows of {}; the file is cut short or damaged", values.size(), rows->number(),
              cols->number());
  }
  return values;
}

Lens lens_at(const Node& node) {
  const std::vector<double> values = values_of(node);
  Mat3 matrix;
  if (values.size() != matrix.size())
    node.fail("a camera matrix has 9 numbers, not {}; is the file cut?", values.size());
  std::ranges::copy(values, matrix.begin());
  return node.blame([&] { return lens_from_matrix(matrix); });
}

std::optional<Size> size_in(const Node& map) {
  const std::optional<Node> width = find_any(map, {"image_width", "width"});
  const std::optional<Node> height = find_any(map, {"image_height", "height"});
  if (width && height) return Size{width->integer(1, kMaxSidePx), height->integer(1, kMaxSidePx)};
  if (width || height) map.fail("has only one of the image's width and height; is the file cut?");
  const std::optional<Node> both =
      find_any(map, {"resolution", "camera_resolution", "image_size", "img_size", "frame_size"});
  if (!both) return std::nullopt;
  if (both->find("width")) return size_in(*both);
  const std::vector<Node> sides = both->find("data").value_or(*both).items();
  if (sides.size() != 2) both->fail("expected [width, height]");
  return Size{sides[0].integer(1, kMaxSidePx), sides[1].integer(1, kMaxSidePx)};
}

std::optional<LensModel> model_called(std::string_view word) {
  const std::string name = plain(word);
  for (const std::string_view alias :
       {"plumbbob", "rationalpolynomial", "radtan", "radialtangential", "brownconrady"}) {
    if (name == alias) return LensModel::kRadtan;
  }
  for (const std::string_view alias : {"equidistant", "equi", "fisheye", "kannalabrandt", "kb4"}) {
    if (name == alias) return LensModel::kFisheye;
  }
  if (name == "none" || name == "pinhole") return LensModel::kPinhole;
  return std::nullopt;
}

[[noreturn]] void unsupported(const Node& model) {
  model.fail("the model \"{}\" is not supported; camwarp has {}", model.text(), listed(kLensModelNames));
}

// What the file itself says of its distortion, if anything.
std::optional<LensModel> stated_model(const Node& map) {
  if (const auto node = find_any(map, {"distortion_model"}); node && !node->is_null() && !node->text().empty()) {
    const std::optional<LensModel> model = model_called(node->text());
    if (!model) unsupported(*node);
    return model;
  }
  if (const auto node = find_any(map, {"camera_model"}); node && node->is_scalar()) {
    const std::optional<LensModel> model = model_called(node->text());
    if (!model) unsupported(*node);
    if (model != LensModel::kPinhole) return model;  // `pinhole` here says nothing of distortion.
  }
  // OpenCV's calibration tutorial writes this flag.
  if (const auto node = find_any(map, {"fisheye_model"})) {
    const bool fisheye = parse_number(node->text()) ? node->number() != 0 : node->boolean();
    return fisheye ? LensModel::kFisheye : LensModel::kRadtan;
  }
  return std::nullopt;
}

void set_distortion(Lens& lens, const Node& map, const std::optional<Node>& terms, std::optional<LensModel> chosen) {
  const std::optional<LensModel> stated = stated_model(map);
  std::optional<LensModel> model = stated ? stated : chosen;
  if (!terms) {
    if (model == LensModel::kPinhole) return;
    map.fail("has no distortion coefficients; either the file is cut short, or say `model: pinhole` beside `file:`");
  }
  const std::vector<double> values = values_of(*terms);
  const bool all_zero = std::ranges::all_of(values, [](double value) { return value == 0; });
  if (values.empty() && model != LensModel::kFisheye) return;
  if (all_zero && stated != LensModel::kFisheye && (model == LensModel::kPinhole || chosen == LensModel::kPinhole))
    return;
  if (!model && values.size() == 4) {
    terms->fail(
        "four terms with no model could be either of two lenses; say `model: radtan` (k1 k2 p1 p2) or "
        "`model: fisheye` (k1 k2 k3 k4) beside `file:`");
  }
  lens.model = model.value_or(LensModel::kRadtan);
  terms->blame([&] { lens.set_coefficients(values); });
}

// A ROS message describes the whole sensor; its images are the region of interest, binned.
void apply_roi_and_binning(const Node& map, CalibratedCamera& camera) {
  const auto count = [](const Node& parent, std::string_view key) {
    const std::optional<Node> node = find_any(parent, {key});
    return node ? node->integer(0, kMaxSidePx) : 0;
  };
  if (const auto roi = map.find("roi"); roi && count(*roi, "width") > 0 && count(*roi, "height") > 0) {
    const Rect part = {count(*roi, "x_offset"), count(*roi, "y_offset"), {count(*roi, "width"), count(*roi, "height")}};
    roi->blame([&] { camera.cut_to(part); });
  }
  const int across = std::max(1, count(map, "binning_x")), down = std::max(1, count(map, "binning_y"));
  if (camera.size && across * down > 1) {
    camera.scale_to({std::max(1, camera.size->width / across), std::max(1, camera.size->height / down)},
                    {1.0 / across, 1.0 / down});
  }
}

std::optional<Node> matrix_in(const Node& map, std::string_view suffix) {
  return find_any(map, {"camera_matrix", "K", "M", "mtx", "intrinsic_matrix"}, suffix);
}

CalibratedCamera read_ros_or_opencv(const Node& map, std::string_view suffix, std::optional<LensModel> chosen) {
  CalibratedCamera camera = {.lens = lens_at(*matrix_in(map, suffix)), .size = size_in(map)};
  const auto terms = find_any(
      map, {"distortion_coefficients", "distortion_coeffs", "dist_coeffs", "dist_coeff", "D", "dist", "distortion"},
      suffix);
  set_distortion(camera.lens, map, terms, chosen);
  apply_roi_and_binning(map, camera);
  return camera;
}

CalibratedCamera read_kalibr(const Node& map, std::optional<LensModel> chosen) {
  const Node kind = map.at("camera_model"), intrinsics = map.at("intrinsics");
  const std::string name = plain(kind.text());
  if (name != "pinhole" && name != "omni" && name != "ds" && name != "eucm") unsupported(kind);
  // The projection's own terms come before fu, fv, pu, pv.
  const size_t own = name == "pinhole" ? 0 : name == "omni" ? 1 : 2;
  std::vector<double> values = intrinsics.numbers();
  if (values.size() != own + 4)
    intrinsics.fail("a {} camera has {} numbers here, not {}", name, own + 4, values.size());
  map.at("resolution");  // Kalibr always writes it, and late, so a file without it is cut.
  CalibratedCamera camera = {.size = size_in(map)};
  Lens& lens = camera.lens;
  lens.focal_px = {values[own], values[own + 1]};
  lens.center_px = {values[own + 2], values[own + 3]};
  if (own == 0) {
    set_distortion(lens, map, map.find("distortion_coeffs"), chosen);
    return camera;
  }

  values.resize(own);
  lens.model = name == "omni" ? LensModel::kOmni : name == "ds" ? LensModel::kDoubleSphere : LensModel::kEucm;
  const Node distortion = map.at("distortion_model");
  if (name == "omni" && model_called(distortion.text()) == LensModel::kRadtan) {
    for (const double term : map.at("distortion_coeffs").numbers<4>()) values.push_back(term);
  } else if (model_called(distortion.text()) != LensModel::kPinhole) {
    distortion.fail("a {} camera with {} distortion is not supported", name, distortion.text());
  }
  lens.set_coefficients(values);
  return camera;
}

// A calibrated_sensor record. Its images are undistorted, and its pose takes optical axes to the vehicle's.
CalibratedCamera read_nuscenes(const Node& record) {
  const Node rotation = record.at("rotation");
  const auto [w, x, y, z] = rotation.numbers<4>();
  const double norm2 = w * w + x * x + y * y + z * z, s = 2 / norm2;
  if (!(std::abs(norm2 - 1) < 0.02)) rotation.fail("expected a unit quaternion [w, x, y, z]");
  const Mat3 vehicle_from_optical = {1 - s * (y * y + z * z), s * (x * y - w * z),     s * (x * z + w * y),
                                     s * (x * y + w * z),     1 - s * (x * x + z * z), s * (y * z - w * x),
                                     s * (x * z - w * y),     s * (y * z + w * x),     1 - s * (x * x + y * y)};
  return {.lens = lens_at(record.at("camera_intrinsic")),
          .size = size_in(record),
          .pose = Pose::from_optical(vehicle_from_optical, record.at("translation").numbers<3>())};
}

// The cameras that one map describes itself.
void add_entries(const Node& map, const std::vector<std::string>& names, std::optional<LensModel> model,
                 CalibrationEntries& entries) {
  if (!map.is_map()) return;
  CalibrationEntry entry = {names};
  for (const std::string_view key : {"channel", "token", "sensor_token", "camera_name"}) {
    if (const auto name = map.find(key); name && name->is_scalar()) entry.names.push_back(name->text());
  }
  if (const auto matrix = map.find("camera_intrinsic")) {
    if (matrix->is_list() && matrix->items().empty()) return;  // A lidar or radar.
    entry.read = [=] { return read_nuscenes(map); };
  } else if (matrix_in(map, "")) {
    entry.read = [=] { return read_ros_or_opencv(map, "", model); };
  } else if (map.find("intrinsics") || map.find("distortion_coeffs")) {
    entry.read = [=] { return read_kalibr(map, model); };
  }
  if (entry.read) return entries.push_back(std::move(entry));
  if (!names.empty()) return;
  for (const std::string suffix : {"0", "1", "2", "3", "left", "right", "l", "r"}) {
    if (matrix_in(map, suffix)) {
      entries.push_back({{suffix, "M" + suffix, "K" + suffix}, [=] { return read_ros_or_opencv(map, suffix, model); }});
    }
  }
}

}  // namespace

CalibrationEntries entries_of_document(const Node& root, std::optional<LensModel> model) {
  CalibrationEntries entries;
  // Aliases can make a small file stand for a huge one.
  const auto check_size = [](const Node& map) {
    if (map.is_map() && map.entries().size() > 256) map.fail("has more than 256 keys, so it is not a calibration");
  };
  check_size(root);
  if (root.is_list()) {
    for (const Node& record : root.items()) {
      if (!record.find("camera_intrinsic")) record.fail("expected a nuScenes record, with `camera_intrinsic`");
      const size_t index = entries.size();
      add_entries(record, {}, model, entries);
      if (entries.size() > index && entries.back().names.empty()) entries.back().names = {std::to_string(index)};
    }
    return entries;
  }
  add_entries(root, {}, model, entries);
  if (!entries.empty() || !root.is_map()) return entries;
  for (const auto& [key, value] : root.entries()) {
    check_size(value);
    add_entries(value, key.starts_with("cam") ? std::vector{key, key.substr(3)} : std::vector{key}, model, entries);
  }
  // A stereo pair may share one size.
  for (CalibrationEntry& entry : entries) {
    entry.read = [root, read = entry.read] {
      CalibratedCamera camera = read();
      if (!camera.size) camera.size = size_in(root);
      return camera;
    };
  }
  return entries;
}

}  // namespace camwarp
