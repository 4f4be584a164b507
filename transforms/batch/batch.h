#pragma once

#include <span>

#include "transforms/backend.h"
#include "transforms/geometry/make_map.h"

// Many images at once, and images that are not camera frames: labels, depth, RGB. `T` is uint8_t, uint16_t, uint32_t,
// uint64_t or float; signed labels go as the unsigned type of their width.
// The templates say that they are exported, since their instances do not take that from the namespace.
// Everything here throws InputError for a buffer whose length is not the one its shape gives.
namespace [[gnu::visibility("default")]] camwarp {

// Of tightly packed images, as the array (count, height, width, channels).
struct BatchShape {
  int count = 1;
  Size size;
  int channels = 1;

  size_t image_elements() const { return size.area() * channels; }
};

enum class TileOrder : uint8_t { kTopDown, kBottomUp };

// Cuts the first `tiles.count` tiles out of one image. They run left to right, and then down from the top or up from
// the bottom. The grid need not be full, nor the image a whole number of tiles.
template <typename T>
[[gnu::visibility("default")]] void untile(std::span<const T> image, Size image_size, const BatchShape& tiles,
                                           TileOrder order, std::span<T> out);

// Sends images through the luma map of a picture; `out` is (count, map height, map width, channels). Only samples
// that read `camera` are written, and those that read none, which get `fill`: call it once for each camera of a
// stitched output. Each takes the pixel nearest the picture's own position, so labels and depths are never mixed.
template <typename T>
[[gnu::visibility("default")]] void warp_labels(std::span<const T> images, const BatchShape& shape, const Map& map,
                                                int camera, T fill, std::span<T> out);

// N images by T matrices, each as a `matrix` view takes it; `out` is (N, T, height, width, channels). uint8 gives the
// bytes that a backend gives for luma. uint32 and uint64 take only `nearest` and `lower`.
template <typename T>
[[gnu::visibility("default")]] void warp_images(std::span<const T> images, const BatchShape& shape,
                                                std::span<const Mat3> image_from_output, Size output_size,
                                                const Sampling& sampling, T fill, std::span<T> out);

// N camera frames by T one-camera outputs, on any backend; `out` is (N, T, one tensor).
void warp_frames(Backend& backend, std::span<const FrameBuffer> frames, const FrameLayout& layout,
                 std::span<const Reads> reads, const TensorFormat& format, std::span<uint8_t> out);
void warp_frames(Backend& backend, std::span<const FrameBuffer> frames, const FrameLayout& layout,
                 std::span<const Map> maps, const TensorFormat& format, std::span<uint8_t> out);

}  // namespace camwarp
