#pragma once

#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "transforms/geometry/camera.h"
#include "transforms/geometry/view.h"
#include "transforms/reads.h"
#include "transforms/tensor_format.h"

namespace [[gnu::visibility("default")]] camwarp {

enum class Interpolation : uint8_t {
  kBilinear,
  kNearest,
  kLower,
  kArea,
  kPillowBilinear,
  kPillowBicubic,
  kOpenCvLinear
};
inline constexpr std::array<std::string_view, 7> kInterpolationNames = {
    "bilinear", "nearest", "lower", "area", "pillow_bilinear", "pillow_bicubic", "opencv_linear"};

// These give another library's bytes, and are for `resize` views alone.
constexpr bool is_exact_resize(Interpolation interpolation) {
  return interpolation == Interpolation::kPillowBilinear || interpolation == Interpolation::kPillowBicubic ||
         interpolation == Interpolation::kOpenCvLinear;
}

enum class Blend : uint8_t { kNone, kFeather };
inline constexpr std::array<std::string_view, 2> kBlendNames = {"none", "feather"};

struct Sampling {
  Interpolation interpolation = Interpolation::kBilinear;
  Border border = Border::kReplicate;
  // For outputs with several cameras:
  Blend blend = Blend::kNone;
  double feather_deg = 10;  // The width of a feathered seam, as an angle at the cameras.
  int padding_px = 0;       // How far past its edge a camera may be read by a blend.

  bool operator==(const Sampling&) const = default;
};

// Throws InputError for an interpolation that this view or these cameras cannot have.
void check_sampling(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling);

// What an output reads, for Backend::make_plan(). `formats` has each camera's pixel format; make it anew when one
// changes. Overwrites `reads`, whose storage is reused. The result is the same, bit for bit, on every machine.
// Throws InputError for a view that these cameras cannot give, or for a map of more than `max_bytes`, before
// allocating it.
void make_reads(std::span<const CameraModel> cameras, std::span<const PixelFormat> formats, const View& view,
                const Sampling& sampling, const TensorFormat& format, Reads& reads,
                size_t max_bytes = std::numeric_limits<size_t>::max());

// The same, always as a position for every sample. With no `formats`, the cameras give NV12. Of an exact resize it
// makes the map that labels follow: luma alone, reading the pixel that Pillow's NEAREST would.
void make_map(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling,
              const TensorFormat& format, Map& map, size_t max_bytes = std::numeric_limits<size_t>::max(),
              std::span<const PixelFormat> formats = {});

// About what the map, or the tables that stand for it, would take. Taps are counted on a few dozen rows, so this is
// quick and, with them, inexact.
size_t estimate_map_bytes(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling,
                          const TensorFormat& format, std::span<const PixelFormat> formats = {});

struct CameraPoint {
  int camera = 0;  // Index among the output's cameras.
  Vec2 pixel = {0, 0};
};

// Takes points of an output of `size` back to the camera that is sampled there. Nothing where no camera sees the
// point; one that is up to a pixel outside an image is put on its edge. With one camera the pixel may lie farther out.
std::vector<std::optional<CameraPoint>> to_camera_pixels(std::span<const CameraModel> cameras, const View& view,
                                                         Size size, std::span<const Vec2> output_pixels);

// Per output pixel, row by row: 1 where it shows a point inside a camera's image, 0 where it is border or unseen.
std::vector<uint8_t> valid_mask(std::span<const CameraModel> cameras, const View& view, Size size);

// The one matrix that a `matrix` or `resize` view, or a `pinhole` or `ground` view through a `pinhole` lens, comes
// to. Visible points have w > 0.
std::optional<Mat3> camera_from_output(const CameraModel& camera, const View& view, Size size);

}  // namespace camwarp
