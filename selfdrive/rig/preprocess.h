#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "selfdrive/rig/document.h"
#include "transforms/geometry/make_map.h"

// What a model's own library would make of a camera's picture, read from the config that comes with the model.
namespace camwarp {

// Always RGB, and a resize that is then cut or padded.
struct Preprocess {
  std::string library;  // For people, such as "Hugging Face's ConvNext".
  Size size;
  Rect image;  // Where the whole scaled picture lies in the tensor.
  Interpolation interpolation = Interpolation::kPillowBilinear;
  Normalization normalize = {.divisor = 255, .in_float32 = true};
  std::array<uint8_t, 3> border_value = {0, 0, 0};
  bool pad_after_normalize = false;
};

// The camera, and what the rig says beside the config.
struct PreprocessRequest {
  Size camera_size;
  std::optional<Size> size;  // In place of the model's input size.
  std::optional<Interpolation> interpolation;
  std::optional<Node> processor;  // In place of the class that a Hugging Face config names.
};

// These throw InputError, naming any step that camwarp cannot do. The first tells the library by the config's keys.
Preprocess read_preprocess(const Node& config, const PreprocessRequest& request);
Preprocess read_transformers(const Node& config, const PreprocessRequest& request);
Preprocess read_timm(const Node& config, const PreprocessRequest& request);
Preprocess read_ultralytics(const Node& config, const PreprocessRequest& request);

// For those readers. A side that the library has already rounded; throws InputError if it is past the limits.
int checked_side(const Node& config, double side);
// The short side becomes `side`, and the long one is rounded down.
Size with_short_side(const Node& config, Size from, int side);
// One number for all channels, or three.
std::array<double, 3> read_channels(const Node& node);
[[noreturn]] void refuse_filter(const Node& node, std::string_view name);

}  // namespace camwarp
