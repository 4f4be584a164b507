#include "selfdrive/rig/preprocess.h"
#include "selfdrive/rig/sections.h"

namespace camwarp {
namespace {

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

Sampling read_sampling(const Node& node, size_t cameras, Sampling sampling) {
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

Normalization read_normalization(const Node& node, Layout layout, bool in_float32) {
  node.allow_keys({"divisor", "mean", "std", "in_float32"});
  Normalization normalize = {.in_float32 = in_float32};
  if (const auto value = node.find("in_float32")) normalize.in_float32 = value->boolean();
  if (const auto divisor = node.find("divisor")) normalize.divisor = divisor->positive();
  for (int c = 0; c < 3; ++c) {
    if (const auto mean = node.find("mean")) normalize.mean[c] = per_channel(*mean, layout)[c].number();
    if (const auto std = node.find("std")) normalize.std[c] = per_channel(*std, layout)[c].positive();
  }
  return normalize;
}

std::optional<Preprocess> read_model_config(const Node& output, Size camera_size, const FileReader& read_text) {
  const std::optional<Node> node = output.find("preprocess");
  if (!node) return std::nullopt;
  node->allow_keys({"file", "processor", "transformers", "timm", "ultralytics"});
  PreprocessRequest request = {.camera_size = camera_size, .processor = node->find("processor")};
  if (node->size() != (request.processor ? 2 : 1)) {
    node->fail("give one of `file`, `transformers`, `timm` and `ultralytics`");
  }
  if (const auto size = output.find("size"); size && !output.find("view")) request.size = read_size(*size);
  if (const auto value = output.find("interpolation")) {
    request.interpolation = value->choice<Interpolation>(kInterpolationNames);
  }
  if (const auto keys = node->find("transformers")) return read_transformers(*keys, request);
  if (const auto keys = node->find("timm")) {
    keys->allow_keys({"input_size", "interpolation", "crop_pct", "crop_mode", "mean", "std"});
    return read_timm(*keys, request);
  }
  if (const auto keys = node->find("ultralytics")) {
    keys->allow_keys({"imgsz", "task", "dynamic", "stride", "head"});
    return read_ultralytics(*keys, request);
  }
  const std::string name = node->at("file").text();
  Preprocess model = node->blame([&] { return read_preprocess(Node::from_yaml(name, read_text(name)), request); });
  model.library = fmt::format("{}, as {}", name, model.library);
  return model;
}

// Gives a format whose layout and type are settled the model's values.
void apply_model_values(const Node& node, const Preprocess& model, TensorFormat& format) {
  if (!is_rgb(format.layout)) node.fail("`preprocess` gives RGB, so the layout cannot be {}", name_of(format.layout));
  if (format.dtype != DType::kUint8) format.normalize = model.normalize;
  format.border_value = model.border_value;
  format.pad_after_normalize = model.pad_after_normalize;
  if (!is_bgr(format.layout)) return;
  std::ranges::reverse(format.normalize.mean);
  std::ranges::reverse(format.normalize.std);
  std::ranges::reverse(format.border_value);
}

TensorFormat read_format(const Node& node, ColorSpace color, const std::optional<Preprocess>& model) {
  TensorFormat format = model ? TensorFormat{model->size, Layout::kRgbChw, DType::kFloat32} : TensorFormat{};
  format.color = color;
  if (!model || node.find("size")) format.size = read_size(node.at("size"));
  if (const auto layout = node.find("layout")) format.layout = layout->choice<Layout>(kLayoutNames);
  if (const auto dtype = node.find("dtype")) format.dtype = dtype->choice<DType>(kDTypeNames);
  format.border_value = black(format.layout, color);
  if (model) apply_model_values(node, *model, format);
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
    format.normalize = read_normalization(*normalize, format.layout, model.has_value());
  }
  if (const auto quantize = node.find("quantize")) {
    if (format.dtype != DType::kInt8) quantize->fail("needs `dtype: int8`");
    quantize->allow_keys({"scale", "zero_point"});
    format.quantize = {quantize->at("scale").positive(), quantize->at("zero_point").integer(-128, 127)};
  } else if (format.dtype == DType::kInt8 && (model || node.find("normalize"))) {
    node.find("normalize")
        .value_or(node)
        .fail("with int8 this needs the model's `quantize: {{scale: S, zero_point: Z}}`");
  }
  if (const auto pad = node.find("pad_after_normalize")) format.pad_after_normalize = pad->boolean();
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

bool has_tensor(const Rig& rig, const std::string& name) {
  const auto has_side = [&](const auto& owner) { return std::ranges::count(owner.side, name, &SideTensor::name) > 0; };
  return rig.find_output(name) >= 0 || std::ranges::count(rig.sets, name, &RigSet::stack) > 0 ||
         std::ranges::any_of(rig.outputs, has_side) || std::ranges::any_of(rig.sets, has_side);
}

std::string new_tensor_name(const Node& node, const Rig& rig) {
  const std::string& name = checked_name(node, node.text());
  if (has_tensor(rig, name)) node.fail("another tensor is already called \"{}\"", name);
  return name;
}

// `side` is that of one of the rig's outputs or sets, so that each name is checked against those before it.
void read_side(const Node& node, const Rig& rig, std::span<const int> outputs, std::vector<SideTensor>& side) {
  node.allow_keys({kSideKindNames.begin(), kSideKindNames.end()});
  for (const auto& [key, name] : node.entries()) {
    const auto kind = static_cast<SideKind>(std::ranges::find(kSideKindNames, key) - kSideKindNames.begin());
    side.push_back({kind, new_tensor_name(name, rig)});
    for (const int index : outputs) {
      const RigOutput& output = rig.outputs[index];
      if (!output.history.empty() && output.history.back() != 0) {
        name.fail("describes the newest frame, which the `history` of \"{}\" leaves out", output.name);
      }
      try {
        check_view(rig, output, output.view);
      } catch (const InputError& error) {
        name.fail("output \"{}\": {}", output.name, error.what());
      }
    }
  }
}

void check_stack(const Node& node, const RigSet& set, const Rig& rig) {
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

RigOutput read_output(const std::string& name, const Node& node, const FileReader& read_text, const Rig& rig) {
  node.allow_keys({"camera",  "cameras",        "preprocess",   "size",
                   "view",    "interpolation",  "border",       "border_value",
                   "blend",   "feather_deg",    "padding_px",   "layout",
                   "dtype",   "normalize",      "quantize",     "pad_after_normalize",
                   "history", "history_gap_ms", "tolerance_ms", "side"});
  RigOutput output = {.name = checked_name(node, name), .cameras = read_output_cameras(node, rig)};
  const RigCamera& camera = rig.cameras[output.cameras[0]];
  const std::optional<Preprocess> model = read_model_config(node, camera.model.size, read_text);
  output.format = read_format(node, camera.color, model);
  if (model && !node.find("view")) {
    output.view = {.scaled_size = model->image.size, .offset_px = std::array{model->image.x, model->image.y}};
  } else {
    output.view = read_view(node.at("view"), output.format.size);
  }
  Sampling defaults = {.border = rig.text.edition == 0 ? Border::kReplicate : default_border(output.view.type)};
  if (model) {
    output.preprocess = model->library;
    defaults.interpolation = model->interpolation;
  }
  output.sampling = read_sampling(node, output.cameras.size(), defaults);
  if (const auto history = node.find("history")) output.history = read_history(*history);
  if (const auto gap = node.find("history_gap_ms")) output.history_gap_ms = read_milliseconds(*gap);
  if (const auto tolerance = node.find("tolerance_ms")) {
    if (output.cameras.size() == 1) tolerance->fail("pairs an output's several cameras; to pair outputs, use `sets`");
    output.tolerance_ms = read_milliseconds(*tolerance, true);
  }
  node.find("view").value_or(node).blame([&] { check_view(rig, output, output.view); });
  return output;
}

// Refuses an output that is all border, and warns of a camera that can add nothing to a ground view.
void check_picture(const Node& node, const RigOutput& output, Rig& rig) {
  std::string cause = output.view.follows_pose()
                          ? "Check the view and the camera's `pose`, whose `rpy_deg` is in degrees"
                          : "Check the view and the camera's size and crop";
  for (const int index : output.cameras) {
    const RigCamera& camera = rig.cameras[index];
    if (output.view.type != ViewType::kGround || camera.model.pose.position_m[2] > 0) continue;
    cause = fmt::format(
        "The camera \"{}\" is not above the ground, so it sees none of it; give its height in `pose: {{position_m: [x, "
        "y, z]}}`",
        camera.name);
    rig.warnings.push_back(fmt::format("output \"{}\": {}", output.name, cause));
  }
  if (rig.text.edition == 0 || shows_picture(output_cameras(rig, output), output.view, output.format.size)) return;
  node.fail("shows nothing: no camera sees any of it. {}", cause);
}

// Numbers that are allowed, but far likelier to be in another unit.
std::string_view doubt_about_normalization(const Node& output, const Normalization& normalize) {
  const std::optional<Node> node = output.find("normalize");
  if (node && !node->find("divisor") && normalize.mean[0] > 0 && normalize.mean[0] < 1) {
    return "its `mean` suits values from 0 to 1, but bytes go up to 255. Add `divisor: 255`, or `divisor: 1` to accept "
           "this";
  }
  const double white = 255 / normalize.divisor;
  if (normalize.divisor > 1 &&
      std::max(std::ranges::max(normalize.mean), std::ranges::max(normalize.std)) > 4 * white) {
    return "its `mean` or `std` is in bytes, but its `divisor` has already scaled the values down, so the tensor is "
           "nearly flat. Leave out the `divisor`, or divide both by it";
  }
  return "";
}

}  // namespace

void read_outputs(const Node& section, const FileReader& read_text, Rig& rig) {
  const std::vector<Node::Entry> nodes = section.entries();
  if (nodes.empty() || nodes.size() > kMaxOutputs)
    section.fail("a rig has 1 to {} outputs, not {}", kMaxOutputs, nodes.size());
  for (const auto& [name, node] : nodes) {
    RigOutput output = read_output(name, node, read_text, rig);
    check_picture(node, output, rig);
    if (const std::string_view doubt = doubt_about_normalization(node, output.format.normalize); !doubt.empty()) {
      rig.warnings.push_back(fmt::format("output \"{}\": {}", name, doubt));
    }
    rig.outputs.push_back(std::move(output));
  }
  for (int index = 0; index < std::ssize(nodes); ++index) {
    if (const auto side = nodes[index].value.find("side")) read_side(*side, rig, {&index, 1}, rig.outputs[index].side);
  }
}

void read_sets(const Node& section, const Node& outputs, Rig& rig) {
  for (const auto& [name, node] : section.entries()) {
    node.allow_keys({"outputs", "tolerance_ms", "stack", "on_missing", "side"});
    RigSet& set = rig.sets.emplace_back(RigSet{.name = checked_name(node, name)});
    set.outputs = read_names(node.at("outputs"), [&](const std::string& output) { return rig.output_index(output); });
    for (const int index : set.outputs) {
      RigOutput& output = rig.outputs[index];
      if (output.set >= 0) node.fail("\"{}\" is already in the set \"{}\"", output.name, rig.sets[output.set].name);
      if (const auto own = outputs.at(output.name).find("tolerance_ms")) {
        own->fail("the set \"{}\" pairs this output's cameras; move the key there", name);
      }
      output.set = static_cast<int>(rig.sets.size()) - 1;
    }
    if (const auto tolerance = node.find("tolerance_ms")) set.tolerance_ms = read_milliseconds(*tolerance, true);
    if (const auto stack = node.find("stack")) {
      set.stack = new_tensor_name(*stack, rig);
      check_stack(*stack, set, rig);
    }
    if (const auto policy = node.find("on_missing")) set.on_missing = policy->choice<OnMissing>(kOnMissingNames);
    if (const auto side = node.find("side")) read_side(*side, rig, set.outputs, set.side);
  }
  for (const RigOutput& output : rig.outputs) {
    if (const auto set = section.find(output.name); set && output.set < 0 && !output.side.empty()) {
      set->fail("the output of this name and its side tensors are a set already; give this one another name");
    }
  }
}

}  // namespace camwarp
