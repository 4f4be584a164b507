#include "selfdrive/rig/sections.h"

namespace camwarp {
namespace {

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

View read_view(const Node& node, Size size) {
  if (!node.find("type"))
    node.allow_keys({"type", "focal", "center", "rpy_deg", "frame", "camera_from_output", "output_from_camera", "fit",
                     "anchor", "metres_per_pixel", "radius_m", "position_m"});
  View view = {.type = node.at("type").choice<ViewType>(kViewTypeNames)};
  switch (view.type) {
    case ViewType::kPinhole:
    case ViewType::kCylinder:
      node.allow_keys({"type", "focal", "center", "rpy_deg", "frame"});
      view.focal_px = read_factors(node.at("focal"));
      break;
    case ViewType::kMatrix:
      node.allow_keys({"type", "camera_from_output", "output_from_camera"});
      view.camera_from_output = read_matrix(node);
      break;
    case ViewType::kResize:
      node.allow_keys({"type", "fit", "anchor"});
      if (const auto fit = node.find("fit")) view.fit = fit->choice<Fit>(kFitNames);
      if (const auto anchor = node.find("anchor")) view.anchor = anchor->choice<Anchor>(kAnchorNames);
      break;
    case ViewType::kGround:
      node.allow_keys({"type", "metres_per_pixel", "center"});
      view.metres_per_pixel = node.at("metres_per_pixel").positive();
      break;
    case ViewType::kEquirect:
      node.allow_keys({"type", "radius_m", "position_m", "rpy_deg", "frame"});
      if (const auto radius = node.find("radius_m")) view.radius_m = radius->positive();
      if (const auto position = node.find("position_m")) {
        if (!node.find("radius_m")) position->fail("is the centre of a sphere, so it needs `radius_m`");
        view.position_m = position->numbers<3>();
      }
      break;
  }
  view.center_px = read_center(node, size);
  if (const auto angles = node.find("rpy_deg")) view.rpy_deg = angles->numbers<3>();
  if (const auto frame = node.find("frame")) view.frame = frame->choice<ViewFrame>(kViewFrameNames);
  return view;
}

// `node` is a list of names, or one name.
template <typename IndexOf>
std::vector<int> read_names(const Node& node, const IndexOf& index_of) {
  std::vector<int> indices;
  for (const Node& item : node.is_list() ? node.items() : std::vector{node}) {
    const std::string& name = item.text();
    const int index = item.blame([&] { return index_of(name); });
    if (std::ranges::count(indices, index) > 0) item.fail("\"{}\" is listed twice", name);
    indices.push_back(index);
  }
  if (indices.empty()) node.fail("the list is empty");
  return indices;
}

std::vector<int> read_output_cameras(const Node& node, const Rig& rig) {
  const std::optional<Node> one = node.find("camera"), several = node.find("cameras");
  if (one.has_value() == several.has_value()) node.fail("give one of `camera: NAME` and `cameras: [NAME, ...]`");
  const Node& names = one ? *one : *several;
  const std::vector<int> cameras = read_names(names, [&](const std::string& name) { return rig.camera_index(name); });
  for (const int camera : cameras) {
    if (rig.cameras[camera].color != rig.cameras[cameras[0]].color) {
      names.fail("\"{}\" and \"{}\" differ in `color`; the cameras of one output must share it",
                 rig.cameras[cameras[0]].name, rig.cameras[camera].name);
    }
  }
  return cameras;
}

Sampling read_sampling(const Node& node, size_t cameras) {
  Sampling sampling;
  if (const auto value = node.find("interpolation"))
    sampling.interpolation = value->choice<Interpolation>(kInterpolationNames);
  if (const auto value = node.find("border")) sampling.border = value->choice<Border>(kBorderNames);
  if (const auto value = node.find("padding_px")) sampling.padding_px = value->integer(0, 1024);
  if (const auto value = node.find("blend")) {
    sampling.blend = value->choice<Blend>(kBlendNames);
    if (sampling.blend != Blend::kNone && cameras == 1) value->fail("there is only one camera to blend");
  }
  if (const auto value = node.find("feather_deg")) {
    if (sampling.blend != Blend::kFeather) value->fail("needs `blend: feather`");
    sampling.feather_deg = value->positive();
  }
  return sampling;
}

// One value for each of the layout's channels, or one for all.
std::array<Node, 3> per_channel(const Node& node, Layout layout) {
  const std::vector<Node> items = node.is_list() ? node.items() : std::vector{node};
  if (items.size() == 3) return {items[0], items[1], items[2]};
  if (items.size() != 1)
    node.fail("expected one number, or three ({})", is_rgb(layout) ? "in the layout's order" : "Y, U, V");
  return {items[0], items[0], items[0]};
}

Normalization read_normalization(const Node& node, Layout layout) {
  node.allow_keys({"divisor", "mean", "std"});
  Normalization normalize;
  if (const auto divisor = node.find("divisor")) normalize.divisor = divisor->positive();
  for (int c = 0; c < 3; ++c) {
    if (const auto mean = node.find("mean")) normalize.mean[c] = per_channel(*mean, layout)[c].number();
    if (const auto std = node.find("std")) normalize.std[c] = per_channel(*std, layout)[c].positive();
  }
  return normalize;
}

TensorFormat read_format(const Node& node, ColorSpace color) {
  TensorFormat format = {.size = read_size(node.at("size")), .color = color};
  if (const auto layout = node.find("layout")) format.layout = layout->choice<Layout>(kLayoutNames);
  if (const auto dtype = node.find("dtype")) format.dtype = dtype->choice<DType>(kDTypeNames);
  format.border_value = black(format.layout, color);
  if (const auto value = node.find("border_value")) {
    // One number is a grey.
    const bool is_grey = !value->is_list() || value->items().size() == 1;
    for (int c = 0; c < (is_grey && !is_rgb(format.layout) ? 1 : 3); ++c) {
      format.border_value[c] = static_cast<uint8_t>(per_channel(*value, format.layout)[c].integer(0, 255));
    }
  }
  if (const auto normalize = node.find("normalize")) {
    if (format.dtype == DType::kUint8)
      normalize->fail("uint8 is not normalised; set `dtype` to float32, float16 or int8");
    format.normalize = read_normalization(*normalize, format.layout);
  }
  if (const auto quantize = node.find("quantize")) {
    if (format.dtype != DType::kInt8) quantize->fail("needs `dtype: int8`");
    quantize->allow_keys({"scale", "zero_point"});
    format.quantize = {quantize->at("scale").positive(), quantize->at("zero_point").integer(-128, 127)};
  } else if (format.dtype == DType::kInt8 && node.find("normalize")) {
    node.at("normalize").fail("with int8 this needs the model's `quantize: {{scale: S, zero_point: Z}}`");
  }
  node.blame([&] { format.check(); });
  return format;
}

std::vector<int> read_history(const Node& node) {
  std::vector<int> offsets;
  for (const Node& item : node.items()) {
    const int offset = item.integer(-kMaxHistoryDepth, 0);
    if (!offsets.empty() && offset <= offsets.back()) item.fail("list earlier frames first, each once, as in [-4, 0]");
    offsets.push_back(offset);
  }
  return offsets;
}

void check_view(const Node& node, const RigOutput& output, Rig& rig) {
  for (const int index : output.cameras) {
    const RigCamera& camera = rig.cameras[index];
    if (output.view.needs_lens() && !camera.model.lens) {
      node.fail("a {} view needs a `lens` on the camera \"{}\"", name_of(output.view.type), camera.name);
    }
    // Not an error, since a calibration may bring the height later.
    if (output.view.type == ViewType::kGround && camera.model.pose.position_m[2] <= 0) {
      rig.warnings.push_back(
          fmt::format("output \"{}\": the camera \"{}\" is not above the ground, so it sees none of it until "
                      "`pose: {{position_m: [x, y, z]}}` or a calibration gives its height",
                      output.name, camera.name));
    }
  }
  node.blame([&] { to_camera_pixels(output_cameras(rig, output), output.view, output.format.size, {}); });
}

void check_stack(const Node& node, const RigSet& set, const Rig& rig) {
  if (rig.find_output(set.stack) >= 0 || std::ranges::count(rig.sets, set.stack, &RigSet::stack) > 0) {
    node.fail("another tensor is already called \"{}\"", set.stack);
  }
  const RigOutput& first = rig.outputs[set.outputs[0]];
  for (const int index : set.outputs) {
    const RigOutput& output = rig.outputs[index];
    if (output.shape() != first.shape() || output.format.dtype != first.format.dtype ||
        output.format.layout != first.format.layout) {
      node.fail("\"{}\" and \"{}\" differ in size, layout, dtype or history, so they cannot be stacked", first.name,
                output.name);
    }
  }
}

}  // namespace

void read_outputs(const Node& section, Rig& rig) {
  const std::vector<Node::Entry> nodes = section.entries();
  if (nodes.empty() || nodes.size() > kMaxOutputs)
    section.fail("a rig has 1 to {} outputs, not {}", kMaxOutputs, nodes.size());
  for (const auto& [name, node] : nodes) {
    node.allow_keys({"camera", "cameras", "size", "view", "interpolation", "border", "border_value", "blend",
                     "feather_deg", "padding_px", "layout", "dtype", "normalize", "quantize", "history",
                     "history_gap_ms", "tolerance_ms"});
    RigOutput output = {.name = checked_name(node, name), .cameras = read_output_cameras(node, rig)};
    output.format = read_format(node, rig.cameras[output.cameras[0]].color);
    output.view = read_view(node.at("view"), output.format.size);
    output.sampling = read_sampling(node, output.cameras.size());
    if (const auto history = node.find("history")) output.history = read_history(*history);
    if (const auto gap = node.find("history_gap_ms")) output.history_gap_ms = read_milliseconds(*gap);
    if (const auto tolerance = node.find("tolerance_ms")) {
      if (output.cameras.size() == 1) tolerance->fail("pairs an output's several cameras; to pair outputs, use `sets`");
      output.tolerance_ms = read_milliseconds(*tolerance, true);
    }
    check_view(node.at("view"), output, rig);
    if (const auto normalize = node.find("normalize"); normalize && !normalize->find("divisor") &&
                                                       output.format.normalize.mean[0] > 0 &&
                                                       output.format.normalize.mean[0] < 1) {
      rig.warnings.push_back(
          fmt::format("output \"{}\": its `mean` suits values from 0 to 1, but bytes go up to 255. Add `divisor: 255`, "
                      "or `divisor: 1` to accept this",
                      name));
    }
    rig.outputs.push_back(std::move(output));
  }
}

void read_sets(const Node& section, const Node& outputs, Rig& rig) {
  for (const auto& [name, node] : section.entries()) {
    node.allow_keys({"outputs", "tolerance_ms", "stack"});
    RigSet set = {.name = checked_name(node, name)};
    set.outputs = read_names(node.at("outputs"), [&](const std::string& output) { return rig.output_index(output); });
    for (const int index : set.outputs) {
      RigOutput& output = rig.outputs[index];
      if (output.set >= 0) node.fail("\"{}\" is already in the set \"{}\"", output.name, rig.sets[output.set].name);
      if (const auto own = outputs.at(output.name).find("tolerance_ms")) {
        own->fail("the set \"{}\" pairs this output's cameras; move the key there", name);
      }
      output.set = static_cast<int>(rig.sets.size());
    }
    if (const auto tolerance = node.find("tolerance_ms")) set.tolerance_ms = read_milliseconds(*tolerance, true);
    if (const auto stack = node.find("stack")) {
      set.stack = checked_name(*stack, stack->text());
      check_stack(*stack, set, rig);
    }
    rig.sets.push_back(std::move(set));
  }
}

}  // namespace camwarp
