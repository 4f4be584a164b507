#include "selfdrive/recordings/video/image.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

// (width, height, flat bytes). `image` is a path from os.fsencode(), or with `is_content` a file's bytes.
nb::tuple read_image(nb::handle image, bool is_content, const std::string& format, bool keep_orientation,
                     std::optional<int> bits, const std::string& matrix, const std::string& range) {
  const Borrowed borrowed(image, Borrowed::kPacked);
  const std::span<const uint8_t> given = borrowed.bytes();
  const VideoKeys keys = {.keep_orientation = keep_orientation, .bits = bits};
  const ColorSpace color = {named<ColorMatrix>(kColorMatrixNames, "colour matrix", matrix),
                            named<ColorRange>(kColorRangeNames, "colour range", range)};
  auto* frame = new Frame;
  const nb::capsule owner(frame, [](void* held) noexcept { delete static_cast<Frame*>(held); });
  {
    const Unlocked unlocked;
    *frame = is_content ? decode_image(given, to_format(format), keys, color)
                        : load_image(std::string(given.begin(), given.end()), to_format(format), keys, color);
  }
  // Its decoder is gone, so nothing else has these bytes.
  auto* bytes = const_cast<uint8_t*>(frame->buffer.bytes.data());
  return nb::make_tuple(frame->layout.size.width, frame->layout.size.height,
                        nb::ndarray<nb::numpy, uint8_t>(bytes, {frame->buffer.bytes.size()}, owner));
}

}  // namespace

void bind_images(nb::module_& module) {
  using namespace nb::literals;
  module.def("read_image", &read_image, "image"_a, "is_content"_a, "format"_a, "keep_orientation"_a, "bits"_a.none(),
             "matrix"_a, "range"_a);
}

}  // namespace camwarp::python
