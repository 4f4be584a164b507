// Hugging Face's image processors, as their Pillow backend runs them: resize, crop, rescale, normalise, pad.

#include <cmath>

#include "selfdrive/rig/preprocess.h"

namespace camwarp {
namespace {

// The defaults are written as a config would have them. A key that has none is a step that the class lacks.
struct Processor {
  std::string_view names;
  std::string_view defaults;
  std::string_view statistics;
};

constexpr std::string_view kCommonDefaults =
    "do_resize: true, default_to_square: true, resample: 2, do_center_crop: false, crop_size: 224, do_rescale: true, "
    "rescale_factor: 0.00392156862745098, do_normalize: true, do_pad: false, pad_size: null";
constexpr std::string_view kHalves = "image_mean: 0.5, image_std: 0.5";
constexpr std::string_view kImageNet = "image_mean: [0.485, 0.456, 0.406], image_std: [0.229, 0.224, 0.225]";
constexpr std::string_view kClip =
    "image_mean: [0.48145466, 0.4578275, 0.40821073], image_std: [0.26862954, 0.26130258, 0.27577711]";

constexpr auto kProcessors = std::to_array<Processor>({
    {"ViT", "size: 224", kHalves},
    {"Beit", "size: 224, resample: 3", kHalves},
    {"DeiT", "size: 256, resample: 3, do_center_crop: true", kHalves},
    {"Pvt", "size: 224, resample: 3", kImageNet},
    {"Blip", "size: 384, resample: 3", kClip},
    {"Segformer", "size: 512", kImageNet},
    {"Siglip", "size: [224, 224], default_to_square: false, resample: 3", kHalves},
    {"CLIP ChineseCLIP Bit", "size: 224, default_to_square: false, resample: 3, do_center_crop: true", kClip},
    {"MobileNetV1 MobileNetV2", "size: 256, default_to_square: false, do_center_crop: true", kHalves},
    {"ConvNext", "size: 384, default_to_square: false, resample: 3, crop_pct: 0.875", kHalves},
    {"Detr ConditionalDetr DeformableDetr GroundingDino",
     "size: 800, max_size: 1333, default_to_square: false, do_pad: true", kImageNet},
    {"RTDetr", "size: [640, 640], default_to_square: false, do_normalize: false", kImageNet},
    {"Sam", "size: {longest_edge: 1024}, do_pad: true, pad_size: 1024", kImageNet},
    {"DPT", "size: 384, resample: 3, keep_aspect_ratio: false, ensure_multiple_of: 1", kHalves},
});

// These name things, or concern labels and batches. They leave an RGB picture as it is.
constexpr std::string_view kKeysWithoutEffect =
    "image_processor_type feature_extractor_type processor_class _processor_class _valid_processor_keys "
    "transformers_version do_convert_rgb format do_convert_annotations do_reduce_labels reduce_labels mask_size "
    "mask_pad_size pad_and_return_pixel_mask data_format input_data_format device disable_grouping return_tensors";

bool is_off(const Node& node) { return node.is_null() || (node.is_scalar() && lower_case(node.text()) == "false"); }

// Older configs name no class, and the library then asks the model. Their keys mostly tell.
std::string_view guessed_class(const Node& config) {
  const std::optional<Node> size = config.find("size"), crop = config.find("do_center_crop");
  const bool crops = crop && !is_off(*crop);
  if (crops && ((size && size->is_scalar()) || config.find("crop_pct"))) {
    config.fail(
        "names no image processor, and they differ in what its `size` means; say which beside `file:`, as in "
        "`processor: CLIP`");
  }
  return config.find("crop_pct") ? "ConvNext" : config.find("max_size") ? "Detr" : "ViT";
}

// The config's keys, over those of its class.
class Settings {
 public:
  Settings(const Node& config, const std::optional<Node>& chosen) : config_(config) {
    std::optional<Node> stated = chosen;
    for (const std::string_view key : {"image_processor_type", "feature_extractor_type"}) {
      if (const auto node = config.find(key); !stated && node && !node->is_null()) stated = node;
    }
    const std::string word = lower_case(stated ? std::string_view(stated->text()) : guessed_class(config));
    const std::string stem = word.substr(0, std::min(word.find("imageprocessor"), word.find("featureextractor")));
    std::vector<std::string_view> known;
    for (const Processor& processor : kProcessors) {
      for (const std::string_view name : split(processor.names)) {
        known.push_back(name);
        if (lower_case(name) != stem) continue;
        name_ = name;
        defaults_ = Node::from_yaml(
            name, fmt::format("{{{}, {}, <<: {{{}}}}}", processor.defaults, processor.statistics, kCommonDefaults));
      }
    }
    if (!defaults_) {
      stated.value_or(config).fail(
          "camwarp does not know the steps of {:.60}. It knows {}; if this one does the same as one of them, say "
          "`processor: NAME` beside `file:`",
          stated ? stated->text() : word, listed(known));
    }
    const std::vector<std::string_view> harmless = split(kKeysWithoutEffect);
    for (const auto& [key, value] : config.entries()) {
      if (has(key) || is_off(value) || std::ranges::count(harmless, key) > 0) continue;
      value.fail("camwarp cannot do this step, or does not know it for {}", name_);
    }
  }

  std::string_view name() const { return name_; }
  bool has(std::string_view key) const { return defaults_ && defaults_->find(key); }
  Node operator[](std::string_view key) const {
    const std::optional<Node> own = config_.find(key);
    return own && !own->is_null() ? *own : defaults_.value_or(config_).at(key);
  }

 private:
  Node config_;
  std::string_view name_;
  std::optional<Node> defaults_;
};

std::optional<int> side_in(const Node& size, std::string_view key) {
  const std::optional<Node> node = size.find(key);
  return node && !node->is_null() ? std::optional(node->integer(1, kMaxSidePx)) : std::nullopt;
}

// One number for a square, [height, width], or both by name.
Size fixed_size(const Node& node) {
  if (node.is_scalar()) return {node.integer(1, kMaxSidePx), node.integer(1, kMaxSidePx)};
  if (!node.is_list()) return {node.at("width").integer(1, kMaxSidePx), node.at("height").integer(1, kMaxSidePx)};
  const std::vector<Node> sides = node.items();
  if (sides.size() != 2) node.fail("expected [height, width]");
  return {sides[1].integer(1, kMaxSidePx), sides[0].integer(1, kMaxSidePx)};
}

Size within_edges(const Node& node, Size from, int shortest, int longest) {
  const double short_side = std::min(from.width, from.height), long_side = std::max(from.width, from.height);
  const double exact = long_side / short_side * shortest > longest ? longest * short_side / long_side : shortest;
  const int new_short = checked_side(node, std::nearbyint(exact));
  if (new_short == short_side) return from;
  const int new_long = checked_side(node, std::trunc(exact * long_side / short_side));
  return from.width < from.height ? Size{new_short, new_long} : Size{new_long, new_short};
}

// DPT's rule: with `keep_aspect_ratio`, both sides take the factor that is nearer 1.
Size to_multiples(const Settings& settings, Size from, Size to) {
  double across = 1.0 * to.width / from.width, down = 1.0 * to.height / from.height;
  if (settings["keep_aspect_ratio"].boolean())
    across = down = std::abs(1 - across) < std::abs(1 - down) ? across : down;
  const int multiple = settings["ensure_multiple_of"].integer(1, kMaxSidePx);
  const auto side = [&](double exact) {
    return checked_side(settings["size"], std::nearbyint(exact / multiple) * multiple);
  };
  return {side(across * from.width), side(down * from.height)};
}

struct Resized {
  Size size;
  std::optional<Size> crop;
};

Resized resized(const Settings& settings, Size from, std::optional<Size> fixed_instead) {
  const Node node = settings["size"];
  std::optional<int> shortest = side_in(node, "shortest_edge"), longest = side_in(node, "longest_edge");
  if (node.is_scalar() && !settings["default_to_square"].boolean()) {
    shortest = node.integer(1, kMaxSidePx);
    if (settings.has("max_size")) longest = settings["max_size"].integer(1, kMaxSidePx);
  }
  const auto scaled_by = [&](double factor, double added) {
    return Size{checked_side(node, std::trunc(from.width * factor + added)),
                checked_side(node, std::trunc(from.height * factor + added))};
  };
  if (shortest && settings.has("crop_pct")) {
    constexpr int kStretchedFromPx = 384;
    const Size square = {*shortest, *shortest};
    if (*shortest >= kStretchedFromPx) return {fixed_instead.value_or(square)};
    const int side = checked_side(node, std::trunc(*shortest / settings["crop_pct"].positive()));
    return {with_short_side(node, from, side), square};
  }
  if (shortest)
    return {longest ? within_edges(node, from, *shortest, *longest) : with_short_side(node, from, *shortest)};
  if (longest) return {scaled_by(1.0 * *longest / std::max(from.width, from.height), 0.5)};
  if (const auto height = side_in(node, "max_height"), width = side_in(node, "max_width"); height && width) {
    return {scaled_by(std::min(1.0 * *height / from.height, 1.0 * *width / from.width), 0)};
  }
  if (fixed_instead) return {*fixed_instead};
  return {settings.has("ensure_multiple_of") ? to_multiples(settings, from, fixed_size(node)) : fixed_size(node)};
}

Interpolation filter_of(const Node& resample) {
  constexpr std::array<std::string_view, 6> kFilters = {"nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"};
  const std::string_view name = kFilters[resample.integer(0, kFilters.size() - 1)];
  if (name != "bilinear" && name != "bicubic") refuse_filter(resample, name);
  return name == "bicubic" ? Interpolation::kPillowBicubic : Interpolation::kPillowBilinear;
}

}  // namespace

Preprocess read_transformers(const Node& root, const PreprocessRequest& request) {
  const Settings settings(root.find("image_processor").value_or(root), request.processor);
  Preprocess result = {fmt::format("Hugging Face's {}", settings.name())};
  const bool resizes = settings["do_resize"].boolean(), crops = settings["do_center_crop"].boolean();
  auto [scaled, crop] = resizes ? resized(settings, request.camera_size, crops ? std::nullopt : request.size)
                                : Resized{request.camera_size};
  if (request.interpolation || resizes) {
    result.interpolation = request.interpolation ? *request.interpolation : filter_of(settings["resample"]);
  }
  if (crops) {
    if (crop && *crop != fixed_size(settings["crop_size"]))
      settings["do_center_crop"].fail("camwarp cannot crop twice");
    crop = fixed_size(settings["crop_size"]);
  }
  result.size = crop.value_or(scaled);
  const auto offset = [](int excess) { return -static_cast<int>(std::floor(excess / 2.0)); };
  result.image = {offset(scaled.width - result.size.width), offset(scaled.height - result.size.height), scaled};

  std::optional<Size> padded = request.size;
  if (!padded && settings["do_pad"].boolean() && !settings["pad_size"].is_null())
    padded = fixed_size(settings["pad_size"]);
  if (padded && *padded != result.size) {
    if (crop || padded->width < scaled.width || padded->height < scaled.height) {
      root.fail("{} the picture to {}x{}, which camwarp cannot then pad to {}x{}. {}", crop ? "crops" : "scales",
                result.size.width, result.size.height, padded->width, padded->height,
                request.size ? "Leave out the output's `size`, or give it a `view` too" : "Check its `pad_size`");
    }
    result.size = *padded;
    result.pad_after_normalize = true;
  }

  result.normalize.divisor = settings["do_rescale"].boolean() ? 1 / settings["rescale_factor"].positive() : 1;
  if (settings["do_normalize"].boolean()) {
    result.normalize.mean = read_channels(settings["image_mean"]);
    result.normalize.std = read_channels(settings["image_std"]);
  }
  return result;
}

}  // namespace camwarp
