#include "transforms/geometry/make_map.h"

#include "common/error.h"
#include "transforms/geometry/map_pass.h"

namespace camwarp {
namespace {

// Stitched and resized outputs never look outside an image, and the rim of one must not be mixed with a border.
Border border_of(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling) {
  return cameras.size() > 1 || view.type == ViewType::kResize ? Border::kReplicate : sampling.border;
}

bool has_taps(std::span<const CameraModel> cameras, const Sampling& sampling) {
  return sampling.interpolation == Interpolation::kArea || (sampling.blend == Blend::kFeather && cameras.size() > 1);
}

std::vector<MapPass> make_passes(std::span<const CameraModel> cameras, std::span<const Projection> projections,
                                 const View& view, const Sampling& sampling, const TensorFormat& format, Map& map) {
  const Border border = border_of(cameras, view, sampling);
  const auto plane = [&](GridMap& grid_map, PlaneKind kind) {
    MapPass::Plane result = {&grid_map};
    for (const CameraModel& camera : cameras)
      result.positions.emplace_back(camera, kind, border, sampling.interpolation);
    return result;
  };
  std::vector<MapPass> passes;
  const auto add_pass = [&](const Grid& grid) -> MapPass& {
    return passes.emplace_back(MapPass{cameras, projections, view, sampling, format.size, grid});
  };
  MapPass& first = add_pass({format.size});
  first.planes.push_back(plane(map.luma, PlaneKind::kLuma));
  if (is_rgb(format.layout)) {
    first.planes.push_back(plane(map.chroma, PlaneKind::kPixelChroma));
    first.drops_misses = border == Border::kConstant;
  } else if (format.layout != Layout::kY) {
    add_pass({format.chroma_grid(), chroma_origin_px(cameras[0].chroma_siting), 2})
        .planes.push_back(plane(map.chroma, PlaneKind::kChroma));
  }
  return passes;
}

size_t bytes_without_taps(const TensorFormat& format, bool blended) {
  const size_t per_sample = sizeof(uint8_t) + 2 * sizeof(int32_t) + (blended ? sizeof(uint32_t) : 0);
  return (format.size.area() + format.chroma_grid().area()) * per_sample;
}

// Of the luma map and of the chroma map.
std::array<size_t, 2> expected_taps(std::span<const MapPass> passes) {
  std::array<size_t, 2> counts = estimate_taps(passes[0]);
  if (passes.size() > 1) counts[1] = estimate_taps(passes[1])[0];
  return counts;
}

void resize(GridMap& map, Size size, size_t taps) {
  map.size = size;
  map.camera.resize(size.area());
  map.x32.resize(size.area());
  map.y32.resize(size.area());
  map.first_tap.clear();
  map.taps.clear();
  if (taps > map.taps.capacity()) map.taps.reserve(taps + taps / 8);
}

}  // namespace

void make_map(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling,
              const TensorFormat& format, Map& map, size_t max_bytes) {
  const std::vector<Projection> projections = make_projections(cameras, view, format.size, false);
  const std::vector<MapPass> passes = make_passes(cameras, projections, view, sampling, format, map);
  const bool blended = has_taps(cameras, sampling);
  const auto [luma_taps, chroma_taps] = blended ? expected_taps(passes) : std::array<size_t, 2>{};

  const size_t fixed_bytes = bytes_without_taps(format, blended);
  const size_t max_taps = std::min<size_t>((max_bytes - std::min(fixed_bytes, max_bytes)) / sizeof(Tap), UINT32_MAX);
  const auto too_large = [&] {
    refuse("the map of this {}x{} output needs more than the {} MiB that it may have; make the output smaller{}",
           format.size.width, format.size.height, std::min(max_bytes, fixed_bytes + max_taps * sizeof(Tap)) >> 20,
           blended ? ", use `bilinear` with no blend, or raise settings.memory_budget_mb"
                   : " or raise settings.memory_budget_mb");
  };
  if (fixed_bytes > max_bytes || luma_taps + chroma_taps > max_taps) too_large();

  map.border = border_of(cameras, view, sampling);
  resize(map.luma, format.size, luma_taps);
  resize(map.chroma, format.chroma_grid(), chroma_taps);
  for (const MapPass& pass : passes) {
    if (!blended) {
      fill_single_reads(pass);
    } else if (!fill_blended_reads(pass, max_taps - map.luma.taps.size())) {
      too_large();
    }
  }
}

size_t estimate_map_bytes(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling,
                          const TensorFormat& format) {
  if (!has_taps(cameras, sampling)) return bytes_without_taps(format, false);
  Map unused;
  const std::vector<Projection> projections = make_projections(cameras, view, format.size, false);
  const auto [luma_taps, chroma_taps] =
      expected_taps(make_passes(cameras, projections, view, sampling, format, unused));
  return bytes_without_taps(format, true) + (luma_taps + chroma_taps) * sizeof(Tap);
}

std::vector<std::optional<CameraPoint>> to_camera_pixels(std::span<const CameraModel> cameras, const View& view,
                                                         Size size, std::span<const Vec2> output_pixels) {
  const std::vector<Projection> projections = make_projections(cameras, view, size, false);
  std::vector<std::optional<CameraPoint>> points(output_pixels.size());
  for (size_t i = 0; i < points.size(); ++i) {
    if (const auto sight = best_sight(projections, view_direction(view, size, output_pixels[i]))) {
      points[i] = CameraPoint{sight->camera, sight->pixel};
    }
  }
  return points;
}

std::vector<uint8_t> valid_mask(std::span<const CameraModel> cameras, const View& view, Size size) {
  const std::vector<Projection> projections = make_projections(cameras, view, size, true);
  const GridDirections directions(view, size, {size});
  std::vector<uint8_t> mask;
  mask.reserve(size.area());
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) mask.push_back(best_sight(projections, directions.at(x, y)).has_value());
  }
  return mask;
}

}  // namespace camwarp
