#include "transforms/batch/batch.h"

#include <algorithm>
#include <type_traits>

#include "common/error.h"
#include "transforms/sampling.h"

namespace camwarp {
namespace {

constexpr int kMaxChannels = 4096;

// `copies` of the shape make up the buffer.
void check_length(std::string_view what, size_t length, const BatchShape& shape, size_t copies = 1) {
  const auto [width, height] = shape.size;
  if (shape.count < 0 || shape.channels < 1 || shape.channels > kMaxChannels || std::min(width, height) < 1 ||
      std::max(width, height) > kMaxSidePx) {
    refuse("{}: the shape ({}, {}, {}, {}) is outside the limits of 1 to {} pixels a side and 1 to {} channels", what,
           shape.count, height, width, shape.channels, kMaxSidePx, kMaxChannels);
  }
  if (length % shape.image_elements() != 0 || length / shape.image_elements() != shape.count * copies) {
    refuse("{}: expected {} images of {}x{} with {} channels, but got {} values", what, shape.count * copies, width,
           height, shape.channels, length);
  }
}

template <typename T>
struct ImageReader {
  const T* image;
  const BatchShape& shape;
  Border border;
  T fill;

  T pixel(int column, int row, int channel) const {
    const int x = apply_border(column, shape.size.width, border), y = apply_border(row, shape.size.height, border);
    return x < 0 || y < 0 ? fill : image[(static_cast<size_t>(y) * shape.size.width + x) * shape.channels + channel];
  }

  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

  static T divided(Sum sum, int shift) {
    if constexpr (std::is_integral_v<T>) return static_cast<T>((sum + (1U << (shift - 1))) >> shift);
    return static_cast<T>(sum / (1 << shift));
  }

  T bilinear(int32_t x32, int32_t y32, int channel) const {
    const int p = x32 & 31, q = y32 & 31;
    Sum sum = 0;
    // A pixel of no weight is not read: it could be an infinite depth.
    for (int down = 0; down <= (q != 0); ++down) {
      for (int right = 0; right <= (p != 0); ++right) {
        const int weight = (right ? p : 32 - p) * (down ? q : 32 - q);
        sum += static_cast<Sum>(pixel((x32 >> 5) + right, (y32 >> 5) + down, channel)) * weight;
      }
    }
    return divided(sum, 10);
  }

  T sample(const GridMap& map, size_t index, int channel) const {
    if (map.camera[index] == kNoCamera) return fill;
    if (map.taps.empty() || map.first_tap[index] == map.first_tap[index + 1]) {
      return bilinear(map.x32[index], map.y32[index], channel);
    }
    Sum sum = 0;
    for (size_t t = map.first_tap[index]; t < map.first_tap[index + 1]; ++t) {
      sum += static_cast<Sum>(bilinear(map.taps[t].x32, map.taps[t].y32, channel)) * map.taps[t].weight;
    }
    return divided(sum, kBlendShift);
  }
};

// Ties go to the even pixel, as with `nearest`.
int nearest_pixel(int32_t position32) { return (position32 + 15 + ((position32 >> 5) & 1)) >> 5; }

}  // namespace

template <typename T>
void untile(std::span<const T> image, Size image_size, const BatchShape& tiles, TileOrder order, std::span<T> out) {
  check_length("the tiled image", image.size(), {1, image_size, tiles.channels});
  check_length("the tiles", out.size(), tiles);
  const auto [width, height] = tiles.size;
  const int columns = image_size.width / width, rows = image_size.height / height;
  if (tiles.count > columns * rows) {
    refuse("a {}x{} image holds {} tiles of {}x{}, not {}", image_size.width, image_size.height, columns * rows, width,
           height, tiles.count);
  }
  const size_t row_elements = static_cast<size_t>(width) * tiles.channels;
  T* next = out.data();
  for (int tile = 0; tile < tiles.count; ++tile) {
    const int before = tile / columns * height;
    const size_t top = order == TileOrder::kTopDown ? before : image_size.height - before - height;
    for (size_t y = top; y < top + height; ++y) {
      next = std::copy_n(&image[y * image_size.width * tiles.channels + tile % columns * row_elements], row_elements,
                         next);
    }
  }
}

template <typename T>
void warp_labels(std::span<const T> images, const BatchShape& shape, const Map& map, int camera, T fill,
                 std::span<T> out) {
  const GridMap& grid = map.luma;
  check_length("the images", images.size(), shape);
  check_length("the result", out.size(), {shape.count, grid.size, shape.channels});
  T* next = out.data();
  for (int n = 0; n < shape.count; ++n) {
    const ImageReader<T> reader = {&images[n * shape.image_elements()], shape, map.border, fill};
    for (size_t i = 0; i < grid.size.area(); ++i, next += shape.channels) {
      if (grid.camera[i] == kNoCamera) std::fill_n(next, shape.channels, fill);
      if (grid.camera[i] != camera || camera == kNoCamera) continue;
      for (int c = 0; c < shape.channels; ++c)
        next[c] = reader.pixel(nearest_pixel(grid.x32[i]), nearest_pixel(grid.y32[i]), c);
    }
  }
}

template <typename T>
void warp_images(std::span<const T> images, const BatchShape& shape, std::span<const Mat3> image_from_output,
                 Size output_size, const Sampling& sampling, T fill, std::span<T> out) {
  const BatchShape result = {shape.count, output_size, shape.channels};
  check_length("the images", images.size(), shape);
  check_length("the result", out.size(), result, image_from_output.size());
  if (std::is_integral_v<T> && sizeof(T) >= sizeof(uint32_t) && sampling.interpolation != Interpolation::kNearest &&
      sampling.interpolation != Interpolation::kLower) {
    refuse("{}-bit images are labels, which cannot be mixed; use `nearest` or `lower`", 8 * sizeof(T));
  }
  const CameraModel camera = {shape.size};
  Map map;
  for (size_t t = 0; t < image_from_output.size(); ++t) {
    make_map({&camera, 1}, {.type = ViewType::kMatrix, .camera_from_output = image_from_output[t]}, sampling,
             {.size = output_size, .layout = Layout::kY}, map);
    for (int n = 0; n < shape.count; ++n) {
      const ImageReader<T> reader = {&images[n * shape.image_elements()], shape, map.border, fill};
      T* next = &out[(n * image_from_output.size() + t) * result.image_elements()];
      for (size_t i = 0; i < output_size.area(); ++i) {
        for (int c = 0; c < shape.channels; ++c) *next++ = reader.sample(map.luma, i, c);
      }
    }
  }
}

void warp_frames(Backend& backend, std::span<const FrameBuffer> frames, const FrameLayout& layout,
                 std::span<const Map> maps, const TensorFormat& format, std::span<uint8_t> out) {
  warp_frames(backend, frames, layout, std::vector<Reads>(maps.begin(), maps.end()), format, out);
}

void warp_frames(Backend& backend, std::span<const FrameBuffer> frames, const FrameLayout& layout,
                 std::span<const Reads> reads, const TensorFormat& format, std::span<uint8_t> out) {
  format.check();
  const size_t bytes = format.frame_bytes();
  if (out.size() != frames.size() * reads.size() * bytes) {
    refuse("the result: expected {} by {} tensors of {} bytes, but got {} bytes", frames.size(), reads.size(), bytes,
           out.size());
  }
  std::vector<std::unique_ptr<Plan>> plans;
  for (const Reads& each : reads) plans.push_back(backend.make_plan(each, {&layout, 1}, format));
  for (size_t n = 0; n < frames.size(); ++n) {
    for (size_t t = 0; t < plans.size(); ++t) {
      plans[t]->start(frames.subspan(n, 1), out.subspan((n * plans.size() + t) * bytes, bytes));
    }
    backend.finish();
  }
}

#define CAMWARP_BATCH_OF(T)                                                                                         \
  template void untile(std::span<const T>, Size, const BatchShape&, TileOrder, std::span<T>);                       \
  template void warp_labels(std::span<const T>, const BatchShape&, const Map&, int, T, std::span<T>);               \
  template void warp_images(std::span<const T>, const BatchShape&, std::span<const Mat3>, Size, const Sampling&, T, \
                            std::span<T>);
CAMWARP_BATCH_OF(uint8_t)
CAMWARP_BATCH_OF(uint16_t)
CAMWARP_BATCH_OF(uint32_t)
CAMWARP_BATCH_OF(uint64_t)
CAMWARP_BATCH_OF(float)

}  // namespace camwarp
