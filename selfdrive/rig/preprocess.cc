// timm's and Ultralytics' preprocessing. Sizes are worked out by the libraries' own steps in float64, since another
// order rounds some of them the other way. nearbyint() is Python's round().

#include "selfdrive/rig/preprocess.h"

#include <cmath>

namespace camwarp {
namespace {

// torchvision's CenterCrop, which pads what is too small.
Rect centered(Size scaled, Size size) {
  const auto offset = [](int excess) {
    return excess < 0 ? -excess / 2 : -static_cast<int>(std::nearbyint(excess / 2.0));
  };
  return {offset(scaled.width - size.width), offset(scaled.height - size.height), scaled};
}

// One number for a square, or [height, width].
Size read_height_and_width(const Node& node, const std::vector<Node>& sides) {
  if (sides.empty() || sides.size() > 2) node.fail("expected one number, or [height, width]");
  return {sides.back().integer(1, kMaxSidePx), sides.front().integer(1, kMaxSidePx)};
}

std::optional<Node> find_given(const Node& map, std::string_view key) {
  const std::optional<Node> node = map.find(key);
  return node && !node->is_null() ? node : std::nullopt;
}

void require_three_channels(const Node& count) {
  if (count.number() != 3) count.fail("the model takes {} channels, and `preprocess` gives RGB", count.number());
}

Size timm_input_size(const Node& config) {
  const std::optional<Node> node = find_given(config, "input_size");
  if (!node) return {224, 224};
  const std::vector<Node> items = node->items();
  if (items.size() != 3) node->fail("expected [channels, height, width]");
  require_three_channels(items[0]);
  return read_height_and_width(*node, {items[1], items[2]});
}

Interpolation timm_filter(const Node& config) {
  const std::optional<Node> node = find_given(config, "interpolation");
  if (!node || node->text() == "bicubic") return Interpolation::kPillowBicubic;
  if (node->text() != "bilinear") refuse_filter(*node, node->text());
  return Interpolation::kPillowBilinear;
}

bool is_rt_detr(const Node& config) {
  return std::ranges::any_of(std::array{"head", "description"}, [&](std::string_view key) {
    const std::optional<Node> node = find_given(config, key);
    if (!node) return false;
    const std::string text = lower_case(node->text());
    return text.starts_with("rtdetr") || text.starts_with("ultralytics rtdetr") ||
           text.starts_with("ultralytics rt-detr");
  });
}

// Ultralytics' LetterBox. With a `stride` it pads only up to a multiple of that.
void letterbox(Size from, std::optional<int> stride, Preprocess& result) {
  Size& size = result.size;
  const double ratio = std::min(1.0 * size.height / from.height, 1.0 * size.width / from.width);
  const auto side = [&](int value) { return std::max(1, static_cast<int>(std::nearbyint(value * ratio))); };
  const Size scaled = {side(from.width), side(from.height)};
  if (stride) {
    size = {scaled.width + (size.width - scaled.width) % *stride,
            scaled.height + (size.height - scaled.height) % *stride};
  }
  result.image = {(size.width - scaled.width) / 2, (size.height - scaled.height) / 2, scaled};
}

}  // namespace

int checked_side(const Node& config, double side) {
  if (!(side >= 1 && side <= kMaxSidePx)) {
    config.fail("would scale a side of the picture to {:g} pixels; it must be 1 to {}", side, kMaxSidePx);
  }
  return static_cast<int>(side);
}

Size with_short_side(const Node& config, Size from, int side) {
  const int long_side = checked_side(
      config, std::trunc(1.0 * side * std::max(from.width, from.height) / std::min(from.width, from.height)));
  return from.width <= from.height ? Size{side, long_side} : Size{long_side, side};
}

std::array<double, 3> read_channels(const Node& node) {
  const std::vector<double> values = node.is_list() ? node.numbers() : std::vector{node.number()};
  if (values.size() == 1) return {values[0], values[0], values[0]};
  if (values.size() != 3) node.fail("has {} channels, and `preprocess` gives RGB", values.size());
  return {values[0], values[1], values[2]};
}

void refuse_filter(const Node& node, std::string_view name) {
  node.fail(
      "camwarp cannot resize with Pillow's {:.40} filter, only with bilinear and bicubic. To accept other bytes, give "
      "the output an `interpolation`",
      name);
}

Preprocess read_timm(const Node& root, const PreprocessRequest& request) {
  enum class CropMode : uint8_t { kCenter, kSquash, kBorder };
  constexpr std::array<std::string_view, 3> kCropModeNames = {"center", "squash", "border"};
  const Node config = root.find("pretrained_cfg").value_or(root);
  config.entries();  // Refuses what is no map.
  if (const auto trim = find_given(config, "crop_border_pixels"); trim && trim->number() != 0) {
    trim->fail("camwarp cannot do this step");
  }

  Preprocess result = {"timm", request.size.value_or(timm_input_size(config))};
  result.interpolation = request.interpolation ? *request.interpolation : timm_filter(config);
  const std::optional<Node> mean = find_given(config, "mean"), deviation = find_given(config, "std");
  result.normalize.mean = mean ? read_channels(*mean) : std::array{0.485, 0.456, 0.406};
  result.normalize.std = deviation ? read_channels(*deviation) : std::array{0.229, 0.224, 0.225};

  const std::optional<Node> part = find_given(config, "crop_pct"), mode_node = find_given(config, "crop_mode");
  const CropMode mode = mode_node ? mode_node->choice<CropMode>(kCropModeNames) : CropMode::kCenter;
  const auto before_crop = [&](int side) {
    return checked_side(config, std::floor(side / (part ? part->positive() : 0.875)));
  };
  const Size from = request.camera_size, target = {before_crop(result.size.width), before_crop(result.size.height)};
  const double across = 1.0 * from.width / target.width, down = 1.0 * from.height / target.height;
  const auto divided_by = [&](double ratio) {
    return Size{checked_side(config, std::nearbyint(from.width / ratio)),
                checked_side(config, std::nearbyint(from.height / ratio))};
  };
  Size scaled = target;
  if (mode == CropMode::kBorder) {
    scaled = divided_by(std::max(across, down));
    for (int c = 0; c < 3; ++c) {
      result.border_value[c] =
          static_cast<uint8_t>(std::clamp(std::nearbyint(255 * result.normalize.mean[c]), 0., 255.));
    }
  } else if (mode == CropMode::kCenter && target.width == target.height) {
    scaled = with_short_side(config, from, target.width);
  } else if (mode == CropMode::kCenter) {
    scaled = divided_by(std::min(across, down));
    // timm does not pass the config's filter to this resize.
    result.interpolation = request.interpolation.value_or(Interpolation::kPillowBilinear);
  }
  result.image = centered(scaled, result.size);
  return result;
}

Preprocess read_ultralytics(const Node& config, const PreprocessRequest& request) {
  constexpr std::array<std::string_view, 5> kTasks = {"detect", "segment", "pose", "obb", "classify"};
  const std::optional<Node> task_node = find_given(config, "task");
  const std::string_view task = kTasks[task_node ? task_node->choice(kTasks) : 0];
  if (const auto channels = find_given(config, "channels")) require_three_channels(*channels);
  const Node sides = config.at("imgsz");

  Preprocess result = {fmt::format("Ultralytics' {}", task)};
  result.size =
      request.size.value_or(read_height_and_width(sides, sides.is_list() ? sides.items() : std::vector{sides}));
  const Size size = result.size;
  if (task == "classify") {
    result.image =
        centered(size.width == size.height ? with_short_side(config, request.camera_size, size.width) : size, size);
    result.interpolation = request.interpolation.value_or(Interpolation::kPillowBilinear);
    return result;
  }
  result.interpolation = request.interpolation.value_or(Interpolation::kOpenCvLinear);
  result.border_value = {114, 114, 114};
  if (is_rt_detr(config)) {
    result.library = "Ultralytics' RT-DETR";
    result.image = {.size = size};
    return result;
  }
  const std::optional<Node> dynamic = find_given(config.find("args").value_or(config), "dynamic");
  const std::optional<Node> stride = find_given(config, "stride");
  const bool pads_to_stride = dynamic && dynamic->boolean() && !request.size;
  letterbox(request.camera_size, pads_to_stride ? std::optional(stride ? stride->integer(1, 1024) : 32) : std::nullopt,
            result);
  return result;
}

Preprocess read_preprocess(const Node& config, const PreprocessRequest& request) {
  const auto has_any = [&](std::initializer_list<std::string_view> keys) {
    return std::ranges::any_of(keys, [&](std::string_view key) { return config.find(key).has_value(); });
  };
  if (has_any({"imgsz"})) return read_ultralytics(config, request);
  if (has_any({"pretrained_cfg", "input_size"})) return read_timm(config, request);
  if (has_any(
          {"image_processor_type", "feature_extractor_type", "image_processor", "image_mean", "do_resize", "size"})) {
    return read_transformers(config, request);
  }
  if (has_any({"model_type", "architectures"})) {
    config.fail("describes the model and not its input; give the preprocessor_config.json beside it");
  }
  config.fail(
      "is of an unknown format. `preprocess` reads Hugging Face's preprocessor_config.json, timm's config.json and "
      "Ultralytics' metadata.yaml; for another model, give the output its `size`, `view`, `interpolation` and "
      "`normalize`");
}

}  // namespace camwarp
