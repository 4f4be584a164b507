#include <cmath>

#include "selfdrive/rig/calibration_file.h"
#include "selfdrive/rig/sections.h"

namespace camwarp {
namespace {

Rect read_rect(const Node& node) {
  const std::vector<Node> items = node.items();
  if (items.size() != 4) node.fail("expected [x, y, width, height]");
  return {items[0].integer(0, kMaxSidePx - 1),
          items[1].integer(0, kMaxSidePx - 1),
          {items[2].integer(1, kMaxSidePx), items[3].integer(1, kMaxSidePx)}};
}

CalibratedCamera read_lens_file(const Node& node, const FileReader& read_text, uint32_t edition) {
  node.allow_keys({"file", "model", "camera", "max_angle_deg", "size", "crop", "scale"});
  CalibrationChoice choice = {.first_edition = edition == 0};
  if (const auto model = node.find("model")) choice.model = model->choice<LensModel>(kLensModelNames);
  if (const auto camera = node.find("camera")) choice.camera = camera->text();
  const std::string name = node.at("file").text();
  CalibratedCamera camera = node.blame([&] { return read_calibration(name, read_text(name), choice); });
  if (const auto size = node.find("size")) {
    if (camera.size && *camera.size != read_size(*size)) {
      size->fail("{} says that it was calibrated at {}x{}; remove this key", name, camera.size->width,
                 camera.size->height);
    }
    camera.size = read_size(*size);
  }
  return camera;
}

CalibratedCamera read_lens_numbers(const Node& node, std::optional<Size> camera_size) {
  node.allow_keys(
      {"model", "focal", "center", "skew", "coefficients", "max_angle_deg", "size", "crop", "scale", "file"});
  CalibratedCamera camera;
  if (const auto size = node.find("size")) {
    camera.size = read_size(*size);
  } else if (node.find("crop") || node.find("scale")) {
    node.fail("`crop` and `scale` need the lens's `size`: that of the image that its numbers describe");
  } else {
    camera.size = camera_size;
  }
  if (!camera.size) node.fail("the camera needs a `size`: [width, height]");

  Lens& lens = camera.lens;
  lens.model = node.at("model").choice<LensModel>(kLensModelNames);
  lens.focal_px = read_factors(node.at("focal"));
  lens.center_px = read_center(node, *camera.size);
  if (const auto skew = node.find("skew")) lens.skew_px = skew->number();
  const std::optional<Node> terms = node.find("coefficients");
  const std::vector<double> values = terms ? terms->numbers() : std::vector<double>();
  terms.value_or(node).blame([&] { lens.set_coefficients(values); });
  if (is_ptgui(lens.model)) {
    lens.unit_radius = std::min(camera.size->width, camera.size->height) / 2.0 / lens.focal_px[0];
  }
  return camera;
}

void apply_scale(const Node& node, std::optional<Size> camera_size, CalibratedCamera& camera) {
  const std::optional<Size> from = camera.size;
  if (node.is_scalar() && lower_case(node.text()) == "auto") {
    if (!from || !camera_size) node.fail("`auto` needs both the camera's `size` and the lens's");
    return camera.scale_to(*camera_size,
                           {1.0 * camera_size->width / from->width, 1.0 * camera_size->height / from->height});
  }
  const Vec2 factor = read_factors(node);
  if (!from && !camera_size) node.fail("the camera needs a `size`: [width, height]");
  if (!from) return camera.scale_to(*camera_size, factor);
  const Vec2 exact = {from->width * factor[0], from->height * factor[1]};
  if (std::min(exact[0], exact[1]) < 1 || std::max(exact[0], exact[1]) > kMaxSidePx) {
    node.fail("gives an image of {:g}x{:g}; each side must be 1 to {}", exact[0], exact[1], kMaxSidePx);
  }
  // Scalers round an odd size either way.
  const bool fits =
      camera_size && std::abs(exact[0] - camera_size->width) < 1 && std::abs(exact[1] - camera_size->height) < 1;
  camera.scale_to(
      fits ? *camera_size : Size{static_cast<int>(std::lround(exact[0])), static_cast<int>(std::lround(exact[1]))},
      factor);
}

CalibratedCamera read_lens(const Node& node, std::optional<Size> camera_size, const FileReader& read_text,
                           uint32_t edition) {
  const std::optional<Node> file = node.find("file"), crop = node.find("crop"), scale = node.find("scale");
  CalibratedCamera camera = file ? read_lens_file(node, read_text, edition) : read_lens_numbers(node, camera_size);
  if (const auto limit = node.find("max_angle_deg")) camera.lens.max_angle_deg = limit->number();
  if (crop) {
    const Rect part = read_rect(*crop);
    crop->blame([&] { camera.cut_to(part); });
    camera.is_part = true;
  }
  if (scale) apply_scale(*scale, camera_size, camera);
  node.blame([&] { camera.lens.check(); });

  const std::string what = file ? file->text() : "the lens";
  if (!camera.size && !camera_size)
    node.fail("{} gives no image size; give the camera a `size`: [width, height]", what);
  if (camera.size && camera_size && *camera.size != *camera_size) {
    node.fail(
        "the camera is {}x{} but {} {} {}x{}. If frames are scaled, add `scale: auto` to the lens; if they are "
        "cut, `crop: [x, y, width, height]`; otherwise calibrate at this size",
        camera_size->width, camera_size->height, what,
        crop || scale ? "comes, cut and scaled, to" : "was calibrated at", camera.size->width, camera.size->height);
  }
  if (!camera.size) camera.size = camera_size;
  return camera;
}

// What the rig leaves out stays as the calibration file had it.
Pose read_pose(const Node& node, Pose pose) {
  node.allow_keys({"rpy_deg", "openpilot_rpy", "quaternion_xyzw", "matrix", "position_m"});
  const std::optional<Node> degrees = node.find("rpy_deg"), openpilot = node.find("openpilot_rpy");
  const std::optional<Node> quaternion = node.find("quaternion_xyzw"), matrix = node.find("matrix");
  if (std::ranges::count(std::array{!degrees, !openpilot, !quaternion, !matrix}, false) > 1) {
    node.fail("give only one of `rpy_deg`, `openpilot_rpy`, `quaternion_xyzw` and `matrix`");
  }
  if (const auto position = node.find("position_m")) {
    if (matrix) position->fail("`matrix` holds the position; remove this key");
    pose.position_m = position->numbers<3>();
  }
  if (quaternion) {
    const auto xyzw = quaternion->numbers<4>();
    pose = quaternion->blame([&] { return Pose::from_quaternion_xyzw(xyzw, pose.position_m); });
  }
  if (matrix) {
    const Mat4 numbers = matrix->numbers<16>();
    pose = matrix->blame([&] { return Pose::from_matrix(numbers); });
  }
  if (degrees) pose = Pose::from_rpy_deg(degrees->numbers<3>(), pose.position_m);
  if (openpilot) pose = Pose::from_openpilot_rpy(openpilot->numbers<3>(), pose.position_m);
  if (!pose.is_valid()) node.fail("the angles are too large");
  return pose;
}

ColorSpace read_color(const Node& node) {
  node.allow_keys({"matrix", "range"});
  ColorSpace color;
  if (const auto matrix = node.find("matrix")) color.matrix = matrix->choice<ColorMatrix>(kColorMatrixNames);
  if (const auto range = node.find("range")) color.range = range->choice<ColorRange>(kColorRangeNames);
  return color;
}

// Numbers that are allowed, but far likelier to be in another unit or for another sensor mode.
std::string doubt_about_lens(const Node& node, const CalibratedCamera& camera) {
  const auto [focal_x, focal_y] = camera.lens.focal_px;
  const auto [center_x, center_y] = camera.lens.center_px;
  const Size size = camera.size.value_or(Size{});
  const auto is_fraction = [](double value) { return value > 0 && value < 1; };
  if (focal_x < size.width / 50.0) return "its `focal` is very short. It is in pixels, not millimetres";
  if (size.width > 16 && is_fraction(center_x) && is_fraction(center_y)) {
    return "its `center` is in the image's corner. It is in pixels, not fractions of the size";
  }
  const std::optional<Node> scale = node.find("scale");
  if (scale && scale->is_scalar() && lower_case(scale->text()) == "auto" && std::abs(focal_x / focal_y - 1) > 0.05) {
    return "`scale: auto` leaves its pixels far from square. A mode of another shape is usually a `crop`; if it is "
           "stretched, give `scale: [x, y]`";
  }
  if (!camera.is_part && !node.find("size") && camera.has_stray_center()) {
    return fmt::format(
        "its lens's centre ({:g}, {:g}) is far from the middle of its {}x{} image, and would suit one of about "
        "{:.0f}x{:.0f}. Give the lens the `size` at which it was calibrated, with `scale: auto` or a `crop` if the "
        "frames differ",
        center_x, center_y, size.width, size.height, 2 * center_x + 1, 2 * center_y + 1);
  }
  return camera.doubt;
}

// Sets `doubt` if the lens's numbers can hardly be meant.
CameraModel read_model(const Node& node, const FileReader& read_text, uint32_t edition, std::string& doubt) {
  std::optional<Size> size;
  if (const auto given = node.find("size")) size = read_size(*given);
  if (const auto region = node.find("region")) {
    if (size && *size != read_rect(*region).size) {
      region->fail("a tile's `size` is that of its region; the whole frame's goes in `source_size`");
    }
    size = read_rect(*region).size;
  }

  CameraModel model;
  const std::optional<Node> lens = node.find("lens");
  CalibratedCamera camera;
  if (lens) {
    camera = read_lens(*lens, size, read_text, edition);
    model = {*camera.size,          camera.lens, camera.pose.value_or(Pose{}),
             ChromaSiting::kCenter, camera.crop, camera.crop_circle};
  } else {
    model.size = size ? *size : read_size(node.at("size"));
  }
  if (const auto pose = node.find("pose")) model.pose = read_pose(*pose, model.pose);
  if (const auto siting = node.find("chroma_siting"))
    model.chroma_siting = siting->choice<ChromaSiting>(kChromaSitingNames);
  if (const auto crop = node.find("crop")) {
    model.crop = read_rect(*crop);
    if (model.crop->x + model.crop->size.width > model.size.width ||
        model.crop->y + model.crop->size.height > model.size.height) {
      crop->fail("[x, y, width, height] must lie inside the {}x{} image", model.size.width, model.size.height);
    }
  }
  if (const auto circle = node.find("crop_circle")) {
    circle->allow_keys({"center", "radius"});
    model.crop_circle = Circle{read_center(*circle, model.size), circle->at("radius").positive()};
  }
  camera.crop_circle = model.crop_circle;
  if (camera.has_stray_center()) camera.crop = model.crop;
  if (lens) doubt = doubt_about_lens(*lens, camera);
  return model;
}

// A fold matters only if some pixel of the image lies past it. Just before a pole the curve sweeps through every pixel,
// so a corner that is reached only there lies past it too.
std::optional<double> fold_inside_image_deg(const CameraModel& model) {
  const LensProjector projector(*model.lens);
  if (!projector.turns_back()) return std::nullopt;
  for (const double x : {0, model.size.width - 1}) {
    for (const double y : {0, model.size.height - 1}) {
      const std::optional<Vec3> ray = projector.unproject({x, y});
      if (!ray || (*ray)[2] < std::cos(projector.limit_rad() - rad_from_deg(0.5))) {
        return deg_from_rad(projector.limit_rad());
      }
    }
  }
  return std::nullopt;
}

}  // namespace

void read_cameras(const Node& section, const FileReader& read_text, Rig& rig) {
  const std::vector<Node::Entry> nodes = section.entries();
  if (nodes.empty() || nodes.size() > kMaxCameras)
    section.fail("a rig has 1 to {} cameras, not {}", kMaxCameras, nodes.size());
  for (const auto& [name, node] : nodes) {
    node.allow_keys({"size", "lens", "pose", "color", "chroma_siting", "max_age_ms", "crop", "crop_circle", "source",
                     "region", "source_size", "format", "stride", "clock", "visionipc", "v4l2", "ros", "video"});
    std::string doubt;
    RigCamera camera = {.name = checked_name(node, name),
                        .model = read_model(node, read_text, rig.text.edition, doubt)};
    const std::optional<Node> region = node.find("region"), source = node.find("source");
    camera.region = region ? read_rect(*region) : Rect{.size = camera.model.size};
    if (const auto color = node.find("color")) camera.color = read_color(*color);
    camera.color_is_given = node.find("color").has_value();
    if (const auto age = node.find("max_age_ms")) camera.max_age_ms = read_milliseconds(*age);
    if (const auto fold_deg = camera.model.lens ? fold_inside_image_deg(camera.model) : std::nullopt) {
      rig.warnings.push_back(fmt::format(
          "camera \"{}\": its lens model has a pole or turns back at {:.1f} degrees from the axis, inside the image; "
          "it "
          "sees nothing beyond. Calibrate with fewer terms or nearer the corners, or set a smaller max_angle_deg to "
          "accept this",
          name, *fold_deg));
    }
    if (!doubt.empty()) rig.warnings.push_back(fmt::format("camera \"{}\": {}", name, doubt));

    const std::string source_name = source ? checked_name(*source, source->text()) : name;
    if (rig.find_source(source_name) < 0) rig.sources.push_back({source_name});
    camera.source = rig.find_source(source_name);
    rig.sources[camera.source].cameras.push_back(static_cast<int>(rig.cameras.size()));
    rig.cameras.push_back(std::move(camera));
  }
  finish_sources(nodes, rig);
}

}  // namespace camwarp
