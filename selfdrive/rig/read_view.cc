#include <algorithm>
#include <cmath>

#include "selfdrive/rig/sections.h"

namespace camwarp {
namespace {

constexpr int kMaxOffsetPx = 4 * kMaxSidePx;

std::vector<std::string_view> keys_of(ViewType type) {
  switch (type) {
    case ViewType::kPinhole:
    case ViewType::kCylinder:
      return {"type", "focal", "center", "rpy_deg", "frame"};
    case ViewType::kMatrix:
      return {"type", "camera_from_output", "output_from_camera"};
    case ViewType::kResize:
      return {"type", "fit", "anchor", "scaled_size", "offset", "flip", "rotate_deg"};
    case ViewType::kGround:
      return {"type", "metres_per_pixel", "center"};
    case ViewType::kEquirect:
      return {"type", "radius_m", "position_m", "rpy_deg", "frame"};
  }
  return {};
}

std::vector<std::string_view> keys_of_all_types() {
  std::vector<std::string_view> all;
  for (size_t type = 0; type < kViewTypeNames.size(); ++type) {
    for (const std::string_view key : keys_of(static_cast<ViewType>(type))) {
      if (std::ranges::count(all, key) == 0) all.push_back(key);
    }
  }
  return all;
}

bool has_matrix(const Node& node) { return node.find("camera_from_output") || node.find("output_from_camera"); }

Mat3 read_matrix(const Node& view) {
  const std::optional<Node> forward = view.find("camera_from_output"), inverse = view.find("output_from_camera");
  if (forward.has_value() == inverse.has_value())
    view.fail("give one of `camera_from_output` and `output_from_camera`");
  const Node& node = forward ? *forward : *inverse;
  const std::vector<double> values = node.numbers();
  if (values.size() != 6 && values.size() != 9) node.fail("expected 6 numbers (affine) or 9, not {}", values.size());
  Mat3 matrix = kIdentity;
  std::ranges::copy(values, matrix.begin());
  const std::optional<Mat3> opposite = inverted(matrix);
  if (!opposite) node.fail("the matrix is singular, so it gives no picture");
  return forward ? matrix : *opposite;
}

void replace_placement(const Node& node, View& view) {
  const std::optional<Node> fit = node.find("fit"), scaled = node.find("scaled_size");
  const std::optional<Node> anchor = node.find("anchor"), offset = node.find("offset");
  if (fit && scaled) node.fail("give `fit` or `scaled_size`, not both");
  if (anchor && offset) node.fail("give `anchor` or `offset`, not both");
  if (fit) {
    view.fit = fit->choice<Fit>(kFitNames);
    view.scaled_size.reset();
  }
  if (anchor) {
    view.anchor = anchor->choice<Anchor>(kAnchorNames);
    view.offset_px.reset();
  }
  if (scaled) view.scaled_size = read_size(*scaled);
  if (offset) {
    const std::vector<Node> items = offset->items();
    if (items.size() != 2) offset->fail("expected [x, y]");
    view.offset_px = {items[0].integer(-kMaxOffsetPx, kMaxOffsetPx), items[1].integer(-kMaxOffsetPx, kMaxOffsetPx)};
  }
  if (const auto flip = node.find("flip")) view.flip = flip->boolean();
  if (const auto angle = node.find("rotate_deg")) view.rotate_deg = angle->number();
}

View with_keys(View view, const Node& node) {
  node.allow_keys(keys_of(view.type));
  if (const auto focal = node.find("focal")) view.focal_px = read_factors(*focal);
  if (const auto center = node.find("center")) view.center_px = center->numbers<2>();
  if (const auto angles = node.find("rpy_deg")) view.rpy_deg = angles->numbers<3>();
  if (const auto frame = node.find("frame")) view.frame = frame->choice<ViewFrame>(kViewFrameNames);
  if (const auto scale = node.find("metres_per_pixel")) view.metres_per_pixel = scale->positive();
  if (const auto radius = node.find("radius_m")) view.radius_m = radius->positive();
  if (const auto position = node.find("position_m")) {
    if (!std::isfinite(view.radius_m)) position->fail("is the centre of a sphere, so it needs `radius_m`");
    view.position_m = position->numbers<3>();
  }
  if (has_matrix(node)) view.camera_from_output = read_matrix(node);
  replace_placement(node, view);
  return view;
}

View new_view(ViewType type, const Node& node, Size size) {
  const View view = with_keys({.type = type, .center_px = read_center(node, size)}, node);
  const auto require = [&](std::string_view key) {
    if (!node.find(key)) node.fail("the key `{}` is missing", key);
  };
  if (type == ViewType::kPinhole || type == ViewType::kCylinder) require("focal");
  if (type == ViewType::kGround) require("metres_per_pixel");
  if (type == ViewType::kMatrix && !has_matrix(node)) {
    node.fail("give one of `camera_from_output` and `output_from_camera`");
  }
  return view;
}

Node node_of(const ViewValue& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return Node::of_text("", *flag ? "true" : "false");
  if (const auto* word = std::get_if<std::string>(&value)) return Node::of_text("", *word);
  const Node list = Node::of_numbers("", std::get<std::vector<double>>(value));
  return list.items().size() == 1 ? list.items()[0] : list;
}

bool has_side_matrices(const Rig& rig, const RigOutput& output) {
  const auto is_matrix = [](const SideTensor& side) { return side.kind != SideKind::kPresent; };
  return std::ranges::any_of(output.side, is_matrix) ||
         (output.set >= 0 && std::ranges::any_of(rig.sets[output.set].side, is_matrix));
}

}  // namespace

// A smeared edge in a wide view looks like lane markings. `pinhole` and `matrix` have it because openpilot trained so.
Border default_border(ViewType type) {
  const bool is_wide = type == ViewType::kGround || type == ViewType::kCylinder || type == ViewType::kEquirect;
  return is_wide ? Border::kConstant : Border::kReplicate;
}

View read_view(const Node& node, Size size) {
  if (!node.find("type")) node.allow_keys(keys_of_all_types());
  return new_view(node.at("type").choice<ViewType>(kViewTypeNames), node, size);
}

void check_view(const Rig& rig, const RigOutput& output, const View& view) {
  for (const int index : output.cameras) {
    if (view.needs_lens() && !rig.cameras[index].model.lens) {
      refuse("a {} view needs a `lens` on the camera \"{}\"", name_of(view.type), rig.cameras[index].name);
    }
  }
  view.check_camera_count(output.cameras.size());
  const std::vector<CameraModel> cameras = output_cameras(rig, output);
  check_sampling(cameras, view, output.sampling);
  if (has_side_matrices(rig, output)) check_has_matrices(cameras, view);
}

View changed_view(const Rig& rig, const RigOutput& output, const ViewChanges& changes) {
  std::vector<Node::Entry> entries;
  for (const auto& [key, value] : changes) entries.push_back({key, node_of(value)});
  const Node node = Node::of_entries(fmt::format("the view of \"{}\"", output.name), entries);
  ViewType type = has_matrix(node) ? ViewType::kMatrix : output.view.type;
  if (const auto given = node.find("type")) type = given->choice<ViewType>(kViewTypeNames);
  const View view = type == output.view.type ? with_keys(output.view, node) : new_view(type, node, output.format.size);
  node.blame([&] { check_view(rig, output, view); });
  return view;
}

}  // namespace camwarp
