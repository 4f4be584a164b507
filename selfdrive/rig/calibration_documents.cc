// Calibrations that keep their numbers in lists: ROS, OpenCV, Autoware, MATLAB, Kalibr, EuRoC and nuScenes.

#include <cmath>

#include "selfdrive/rig/calibration_formats.h"

namespace camwarp {
namespace {

// What tools call each thing, the likelier first.
constexpr std::string_view kMatrixKeys = "camera_matrix K M mtx intrinsic_matrix CameraMat";
constexpr std::string_view kFirstEditionTermKeys =
    "distortion_coefficients distortion_coeffs dist_coeffs dist_coeff D dist distortion";
constexpr std::string_view kMoreTermKeys = "camera_distortion distortion_coeff dist_coefs dist_coefficients";
constexpr std::string_view kModelKeys = "distortion_model DistModel camera_distortion_model";
constexpr std::string_view kMoreModelKeys = "distortion_type lens_model lens_type model";
constexpr std::string_view kSizeKeys = "resolution camera_resolution image_size img_size frame_size";

// Programs spell one key as camera_matrix, cameraMatrix or Camera_Matrix.
std::string plain(std::string_view key) {
  std::string result = lower_case(key);
  std::erase_if(result, [](char c) { return c == '_' || c == '-' || c == ' '; });
  return result;
}

// The first of `keys`, each with `tag` after or before it, that the map has.
std::optional<Node> find_any(const Node& map, std::string_view keys, std::string_view tag = "") {
  if (!map.is_map()) return std::nullopt;
  const std::vector<Node::Entry> entries = map.entries();
  for (const std::string_view key : split(keys)) {
    const std::string after = plain(key).append(tag), before = std::string(tag).append(plain(key));
    for (const auto& [name, value] : entries) {
      if (const std::string found = plain(name); found == after || found == before) return value;
    }
  }
  return std::nullopt;
}

// A list, a list of rows, or {rows, cols, data}.
std::vector<double> values_of(const Node& node) {
  if (!node.is_map()) return node.numbers();
  if (!node.find("data")) node.fail("is of an unknown format, or cut short. {}", kTypeTheLens);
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

// What the file itself says of its distortion, if anything.
std::optional<LensModel> stated_model(const Node& map, const CalibrationChoice& choice) {
  if (const auto node = find_any(map, kModelKeys); node && !node->is_null() && !node->text().empty()) {
    const std::optional<LensModel> model = model_called(node->text());
    if (!model) refuse_lens_model(*node);
    return model;
  }
  if (const auto node = find_any(map, "camera_model"); node && node->is_scalar()) {
    const std::optional<LensModel> model = model_called(node->text());
    if (!model) refuse_lens_model(*node);
    if (model != LensModel::kPinhole) return model;  // `pinhole` here says nothing of distortion.
  }
  // OpenCV's calibration tutorial writes this flag.
  if (const auto node = find_any(map, choice.first_edition ? "fisheye_model" : "fisheye_model fisheye is_fisheye");
      node && node->is_scalar()) {
    const bool fisheye = parse_number(node->text()) ? node->number() != 0 : node->boolean();
    return fisheye ? LensModel::kFisheye : LensModel::kRadtan;
  }
  // Other words under these keys may be the camera's make.
  if (const auto node = find_any(map, kMoreModelKeys); node && node->is_scalar() && !choice.first_edition) {
    if (const std::optional<LensModel> model = model_called(node->text()); model != LensModel::kPinhole) return model;
  }
  return std::nullopt;
}

std::optional<Node> terms_in(const Node& map, std::string_view tag, const CalibrationChoice& choice) {
  const std::optional<Node> terms = find_any(map, kFirstEditionTermKeys, tag);
  return terms || choice.first_edition ? terms : find_any(map, kMoreTermKeys, tag);
}

bool has_number_other_than_zero(const Node& node, int levels = 3) {
  if (node.is_scalar()) return parse_number(node.text()).value_or(0) != 0;
  if (levels == 0 || node.is_null() || node.size() > 32) return false;
  const auto has_one = [&](const Node& inner) { return has_number_other_than_zero(inner, levels - 1); };
  if (const auto data = node.find("data")) return has_one(*data);
  return node.is_list() ? std::ranges::any_of(node.items(), has_one)
                        : std::ranges::any_of(node.entries(), has_one, &Node::Entry::value);
}

// For a map that is about to be taken for a lens without distortion.
void refuse_unread_terms(const Node& map, const CalibrationChoice& choice) {
  if (choice.first_edition) return;
  for (const auto& [key, value] : map.entries()) {
    const std::string name = plain(key);
    const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
    const bool is_term = value.is_scalar() ? name == "k1" || name == "k2" || name == "kc1" || name == "xi"
                                           : (has("distort") && !has("undistort")) || has("coef") || has("radial") ||
                                                 has("tangential") || name == "kc";
    if (!is_term || !has_number_other_than_zero(value)) continue;
    value.fail("states a distortion in an unknown format. {}", kTypeTheLens);
  }
}

void set_distortion(Lens& lens, const Node& map, const std::optional<Node>& terms, const CalibrationChoice& choice) {
  const std::optional<LensModel> stated = stated_model(map, choice), chosen = choice.model;
  std::optional<LensModel> model = stated ? stated : chosen;
  if (!terms) {
    if (model == LensModel::kPinhole) return;
    map.fail("has no distortion coefficients; either the file is cut short, or say `model: pinhole` beside `file:`");
  }
  std::vector<double> values = values_of(*terms);
  const bool all_zero = std::ranges::all_of(values, [](double value) { return value == 0; });
  if (values.empty() && model != LensModel::kFisheye) return;
  if (all_zero && stated != LensModel::kFisheye && (model == LensModel::kPinhole || chosen == LensModel::kPinhole))
    return;
  if (!model && values.size() == 4) {
    terms->fail(
        "four terms with no model could be either of two lenses; say `model: radtan` (k1 k2 p1 p2) or "
        "`model: fisheye` (k1 k2 k3 k4) beside `file:`");
  }
  // ROS drivers and DepthAI pad a fisheye's four terms to the length of another model's.
  while (model == LensModel::kFisheye && values.size() > 4 && values.back() == 0) values.pop_back();
  lens.model = model.value_or(LensModel::kRadtan);
  terms->blame([&] { lens.set_coefficients(values); });
}

// A ROS message describes the whole sensor; its images are the region of interest, binned.
void apply_roi_and_binning(const Node& map, const CalibrationChoice& choice, CalibratedCamera& camera) {
  const auto count = [](const Node& parent, std::string_view key) {
    const std::optional<Node> node = find_any(parent, key);
    return node ? node->integer(0, kMaxSidePx) : 0;
  };
  const int across = std::max(1, count(map, "binning_x")), down = std::max(1, count(map, "binning_y"));
  const auto binned = [&](Size size) {
    return Size{std::max(1, size.width / across), std::max(1, size.height / down)};
  };
  if (const auto roi = map.find("roi"); roi && count(*roi, "width") > 0 && count(*roi, "height") > 0) {
    const Rect part = {count(*roi, "x_offset"), count(*roi, "y_offset"), {count(*roi, "width"), count(*roi, "height")}};
    if (part.size != camera.size) camera.is_part = true;
    roi->blame([&] { camera.cut_to(part); });
  }
  if (!camera.size || across * down == 1) return;
  CalibratedCamera as_it_stands = {camera.lens, binned(*camera.size)};
  if (!choice.first_edition && !camera.is_part && camera.has_stray_center() && !as_it_stands.has_stray_center()) {
    as_it_stands.doubt = fmt::format(
        "by its centre, K was found on binned frames, though ROS defines it for the whole sensor. It is used as it "
        "stands. To say so, give the file width {}, height {} and no binning",
        as_it_stands.size->width, as_it_stands.size->height);
    camera = as_it_stands;
    return;
  }
  camera.scale_to(binned(*camera.size), {1.0 / across, 1.0 / down});
}

// MATLAB counts pixels from 1, and gives a size as rows and columns.
CalibratedCamera read_matlab(const Node& map, const Node& matrix) {
  CalibratedCamera camera = {lens_at(matrix), size_in(map)};
  if (camera.size && map.find("ImageSize")) std::swap(camera.size->width, camera.size->height);
  for (double& value : camera.lens.center_px) value -= 1;
  const Node radial = map.at("RadialDistortion");
  std::vector<double> terms = values_of(radial);
  const std::vector<double> tangential = values_of(map.at("TangentialDistortion"));
  if (terms.size() < 2 || terms.size() > 3 || tangential.size() != 2) {
    radial.fail("expected 2 or 3 radial terms and 2 tangential, not {} and {}", terms.size(), tangential.size());
  }
  terms.insert(terms.begin() + 2, tangential.begin(), tangential.end());
  camera.lens.model = LensModel::kRadtan;
  camera.lens.set_coefficients(terms);
  return camera;
}

CalibratedCamera read_kalibr(const Node& map, const CalibrationChoice& choice) {
  const Node kind = map.at("camera_model"), intrinsics = map.at("intrinsics");
  const std::string name = plain(kind.text());
  if (name != "pinhole" && name != "omni" && name != "ds" && name != "eucm") refuse_lens_model(kind);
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
    set_distortion(lens, map, terms_in(map, "", choice), choice);
    if (lens.is_ideal()) refuse_unread_terms(map, choice);
    return camera;
  }

  values.resize(own);
  lens.model = name == "omni" ? LensModel::kOmni : name == "ds" ? LensModel::kDoubleSphere : LensModel::kEucm;
  const Node distortion = map.at("distortion_model");
  const std::optional<Node> terms = terms_in(map, "", choice);
  if (name == "omni" && model_called(distortion.text()) == LensModel::kRadtan) {
    for (const double term : (terms ? *terms : map.at("distortion_coeffs")).numbers<4>()) values.push_back(term);
  } else if (model_called(distortion.text()) != LensModel::kPinhole) {
    distortion.fail("a {} camera with {} distortion is not supported", name, distortion.text());
  } else {
    refuse_unread_terms(map, choice);
  }
  lens.set_coefficients(values);
  return camera;
}

// A calibrated_sensor record, whose pose takes optical axes to the vehicle's. T4 and other heirs add a distortion.
CalibratedCamera read_nuscenes(const Node& record, const CalibrationChoice& choice) {
  const Node rotation = record.at("rotation");
  const auto [w, x, y, z] = rotation.numbers<4>();
  const double norm2 = w * w + x * x + y * y + z * z, s = 2 / norm2;
  if (!(std::abs(norm2 - 1) < 0.02)) rotation.fail("expected a unit quaternion [w, x, y, z]");
  const Mat3 vehicle_from_optical = {1 - s * (y * y + z * z), s * (x * y - w * z),     s * (x * z + w * y),
                                     s * (x * y + w * z),     1 - s * (x * x + z * z), s * (y * z - w * x),
                                     s * (x * z - w * y),     s * (y * z + w * x),     1 - s * (x * x + y * y)};
  CalibratedCamera camera = {lens_at(record.at("camera_intrinsic")), size_in(record),
                             Pose::from_optical(vehicle_from_optical, record.at("translation").numbers<3>())};
  if (const auto terms = terms_in(record, "", choice); terms && !terms->is_null() && !choice.first_edition) {
    set_distortion(camera.lens, record, terms, choice);
  }
  if (camera.lens.is_ideal()) refuse_unread_terms(record, choice);
  return camera;
}

// The cameras that one map describes itself.
void add_entries(const Node& map, const std::vector<std::string>& names, const CalibrationChoice& choice,
                 CalibrationEntries& entries) {
  if (!map.is_map()) return;
  CalibrationEntry entry = {names};
  for (const std::string_view key : {"channel", "token", "sensor_token", "camera_name"}) {
    if (const auto name = map.find(key); name && name->is_scalar()) entry.names.push_back(name->text());
  }
  if (const auto matrix = map.find("camera_intrinsic")) {
    if (matrix->is_list() && matrix->items().empty()) return;  // A lidar or radar.
    entry.read = [=] { return read_nuscenes(map, choice); };
  } else if (find_any(map, kMatrixKeys)) {
    entry.read = [=] { return read_matrix_and_terms(map, "", choice); };
  } else if (map.find("camera_model") && (map.find("intrinsics") || map.find("distortion_coeffs"))) {
    entry.read = [=] { return read_kalibr(map, choice); };
  }
  if (entry.read) return entries.push_back(std::move(entry));
  if (!names.empty()) return;
  for (const std::string tag : {"0", "1", "2", "3", "left", "right", "l", "r"}) {
    // A single number under k1 is a distortion term.
    if (const auto matrix = find_any(map, kMatrixKeys, tag); matrix && !matrix->is_scalar()) {
      entries.push_back({{tag, "M" + tag, "K" + tag}, [=] { return read_matrix_and_terms(map, tag, choice); }});
    }
  }
}

}  // namespace

std::optional<Size> size_in(const Node& map) {
  const std::optional<Node> width = find_any(map, "image_width width");
  const std::optional<Node> height = find_any(map, "image_height height");
  if (width && height) return Size{width->integer(1, kMaxSidePx), height->integer(1, kMaxSidePx)};
  if (width || height) map.fail("has only one of the image's width and height; is the file cut?");
  const std::optional<Node> both = find_any(map, kSizeKeys);
  if (!both || (both->is_list() && both->size() == 0)) return std::nullopt;
  if (both->find("width")) return size_in(*both);
  const std::vector<Node> sides = both->find("data").value_or(*both).items();
  if (sides.size() != 2) both->fail("expected [width, height]");
  return Size{sides[0].integer(1, kMaxSidePx), sides[1].integer(1, kMaxSidePx)};
}

CalibratedCamera read_matrix_and_terms(const Node& map, std::string_view tag, const CalibrationChoice& choice) {
  const std::optional<Node> matrix = find_any(map, kMatrixKeys, tag), terms = terms_in(map, tag, choice);
  if (!matrix) map.fail("has no camera matrix; is the file cut?");
  if (map.find("RadialDistortion") && !terms && !choice.first_edition) return read_matlab(map, *matrix);
  CalibratedCamera camera = {lens_at(*matrix), size_in(map)};
  // Fisheye scripts call the size DIM.
  if (const auto dim = find_any(map, "dim"); dim && dim->is_list() && dim->size() == 2 && !choice.first_edition) {
    const std::vector<Node> sides = dim->items();
    if (!camera.size) camera.size = Size{sides[0].integer(1, kMaxSidePx), sides[1].integer(1, kMaxSidePx)};
  }
  if (const auto xi = find_any(map, "xi", tag); xi && terms && !choice.first_edition) {
    // OpenCV's omnidir module.
    std::vector<double> values = xi->is_scalar() ? std::vector{xi->number()} : values_of(*xi);
    for (const double term : values_of(*terms)) values.push_back(term);
    camera.lens.model = LensModel::kOmni;
    xi->blame([&] { camera.lens.set_coefficients(values); });
    return camera;
  }
  if (!terms || (tag.empty() && !has_number_other_than_zero(*terms))) refuse_unread_terms(map, choice);
  set_distortion(camera.lens, map, terms, choice);
  apply_roi_and_binning(map, choice, camera);
  return camera;
}

CalibrationEntries entries_of_document(const Node& root, const CalibrationChoice& choice) {
  CalibrationEntries entries;
  // Aliases can make a small file stand for a huge one.
  const auto check_size = [](const Node& map) {
    if (map.is_map() && map.size() > 256) map.fail("has more than 256 keys, so it is not a calibration");
  };
  check_size(root);
  if (root.is_list()) {
    for (const Node& record : root.items()) {
      if (!record.find("camera_intrinsic")) return {};
      check_size(record);
      const size_t index = entries.size();
      add_entries(record, {}, choice, entries);
      if (entries.size() > index && entries.back().names.empty()) entries.back().names = {std::to_string(index)};
    }
    return entries;
  }
  add_entries(root, {}, choice, entries);
  if (!entries.empty() || !root.is_map()) return entries;
  for (const auto& [key, value] : root.entries()) {
    check_size(value);
    add_entries(value, key.starts_with("cam") ? std::vector{key, key.substr(3)} : std::vector{key}, choice, entries);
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
