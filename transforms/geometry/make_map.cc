#include "transforms/geometry/make_map.h"

#include "common/error.h"
#include "transforms/geometry/exact_resize.h"
#include "transforms/geometry/map_pass.h"
#include "transforms/sampling.h"

namespace camwarp {
namespace {

// Stitched and resized outputs never look outside an image, and the rim of one must not be mixed with a border.
Border border_of(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling) {
  return cameras.size() > 1 || view.type == ViewType::kResize ? Border::kReplicate : sampling.border;
}

bool has_taps(std::span<const CameraModel> cameras, const Sampling& sampling) {
  return sampling.interpolation == Interpolation::kArea || (sampling.blend == Blend::kFeather && cameras.size() > 1);
}

std::vector<PixelFormat> formats_of(std::span<const CameraModel> cameras, std::span<const PixelFormat> given) {
  if (given.empty()) return std::vector(cameras.size(), PixelFormat::kNv12);
  if (given.size() != cameras.size()) refuse("got {} pixel formats for {} cameras", given.size(), cameras.size());
  return {given.begin(), given.end()};
}

Size chroma_grid_of(std::span<const PixelFormat> formats, const TensorFormat& format) {
  const auto reads_it = [&](PixelFormat given) { return reads_chroma_grid(given, format.layout); };
  return std::ranges::any_of(formats, reads_it) ? format.chroma_grid() : Size{};
}

// `map.formats` is set.
std::vector<MapPass> make_passes(std::span<const CameraModel> cameras, std::span<const Projection> projections,
                                 const View& view, const Sampling& sampling, const TensorFormat& format, Map& map) {
  const Border border = border_of(cameras, view, sampling);
  const auto plane = [&](GridMap& grid_map, PlaneKind kind) {
    MapPass::Plane result = {&grid_map};
    for (size_t c = 0; c < cameras.size(); ++c) {
      result.positions.emplace_back(cameras[c], map.formats[c], kind, border, sampling.interpolation);
    }
    return result;
  };
  const bool drops_misses = border == Border::kConstant && (is_rgb(format.layout) || format.pad_after_normalize ||
                                                            reads_as_rgb(map.formats[0], format.layout));
  std::vector<MapPass> passes;
  const auto add_pass = [&](const Grid& grid, const MapPass::Plane& first) {
    passes.push_back({cameras, projections, view, sampling, format.size, grid, {first}, drops_misses});
  };
  add_pass({format.size}, plane(map.luma, PlaneKind::kLuma));
  if (halves_chroma(format.layout)) {
    add_pass({format.chroma_grid(), chroma_origin_px(cameras[0].chroma_siting), 2},
             plane(map.chroma, PlaneKind::kChroma));
  } else if (chroma_grid_of(map.formats, format).area() != 0) {
    passes[0].planes.push_back(plane(map.chroma, PlaneKind::kPixelChroma));
  }
  return passes;
}

size_t bytes_without_taps(std::span<const PixelFormat> formats, const TensorFormat& format, bool blended) {
  const size_t per_sample = sizeof(uint8_t) + 2 * sizeof(int32_t) + (blended ? sizeof(uint32_t) : 0);
  return (format.size.area() + chroma_grid_of(formats, format).area()) * per_sample;
}

std::optional<SeparableMap> make_separable_map(std::span<const CameraModel> cameras,
                                               std::span<const PixelFormat> formats, const View& view,
                                               const Sampling& sampling, const TensorFormat& format) {
  if (view.type != ViewType::kResize || view.rotate_deg != 0) return {};
  if (cameras.size() != 1 || cameras[0].crop || cameras[0].crop_circle) return {};
  const std::vector<Projection> projections = make_projections(cameras, view, format.size, false);
  const Sampling unblended = {sampling.interpolation};
  Map unused = {.formats = formats_of(cameras, formats)};
  SeparableMap map = {.format = unused.formats[0]};
  for (const MapPass& pass : make_passes(cameras, projections, view, unblended, format, unused)) {
    for (const MapPass::Plane& plane : pass.planes) {
      std::optional<SeparableGrid> grid = separable_reads(pass, plane);
      if (!grid) return {};
      (plane.map == &unused.luma ? map.luma : map.chroma) = std::move(*grid);
    }
  }
  return map;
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

void check_sampling(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling) {
  if (!is_exact_resize(sampling.interpolation)) return;
  const std::string_view name = kInterpolationNames[static_cast<size_t>(sampling.interpolation)];
  if (view.type != ViewType::kResize) {
    refuse("`{}` is for resize views, and this is a {} view; use `bilinear` or `area`", name, name_of(view.type));
  }
  if (std::ranges::any_of(cameras, [](const CameraModel& camera) { return camera.crop_circle.has_value(); })) {
    refuse("`{}` resizes a rectangle, and cannot keep to a camera's `crop_circle`; use `bilinear` or `area`", name);
  }
}

void make_reads(std::span<const CameraModel> cameras, std::span<const PixelFormat> formats, const View& view,
                const Sampling& sampling, const TensorFormat& format, Reads& reads, size_t max_bytes) {
  if (is_exact_resize(sampling.interpolation)) {
    reads = make_exact_resize(cameras, view, sampling, format.size);
  } else if (std::optional<SeparableMap> separable = make_separable_map(cameras, formats, view, sampling, format)) {
    reads = std::move(*separable);
  } else {
    Map& map = std::holds_alternative<Map>(reads) ? std::get<Map>(reads) : reads.emplace<Map>();
    make_map(cameras, view, sampling, format, map, max_bytes, formats);
  }
}

std::optional<PerspectiveMap> make_perspective_map(const CameraModel& camera, PixelFormat pixel_format,
                                                   const View& view, const Sampling& sampling,
                                                   const TensorFormat& format) {
  const std::span cameras(&camera, 1);
  check_sampling(cameras, view, sampling);
  if ((view.type == ViewType::kResize && view.rotate_deg == 0) || is_exact_resize(sampling.interpolation) ||
      has_taps(cameras, sampling)) {
    return {};
  }
  const std::vector<Projection> projections = make_projections(cameras, view, format.size, false);
  Map unused = {.formats = {pixel_format}};
  PerspectiveMap map = {border_of(cameras, view, sampling)};
  for (const MapPass& pass : make_passes(cameras, projections, view, sampling, format, unused)) {
    for (size_t plane = 0; plane < pass.planes.size(); ++plane) {
      std::optional<PerspectiveGrid> grid = perspective_reads(pass, plane);
      if (!grid) return {};
      (pass.planes[plane].map == &unused.luma ? map.luma : map.chroma) = std::move(*grid);
    }
  }
  return map;
}

void make_map(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling,
              const TensorFormat& format, Map& map, size_t max_bytes, std::span<const PixelFormat> formats) {
  const std::vector<Projection> projections = make_projections(cameras, view, format.size, false);
  map.formats = formats_of(cameras, formats);
  const std::vector<MapPass> passes = make_passes(cameras, projections, view, sampling, format, map);
  const bool blended = has_taps(cameras, sampling);
  const auto [luma_taps, chroma_taps] = blended ? expected_taps(passes) : std::array<size_t, 2>{};

  const size_t fixed_bytes = bytes_without_taps(map.formats, format, blended);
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
  if (is_exact_resize(sampling.interpolation)) {
    resize(map.chroma, {}, 0);
    return fill_nearest_reads(make_exact_resize(cameras, view, sampling, format.size), cameras[0].size, map.luma);
  }
  resize(map.chroma, chroma_grid_of(map.formats, format), chroma_taps);
  for (const MapPass& pass : passes) {
    if (!blended) {
      fill_single_reads(pass);
    } else if (!fill_blended_reads(pass, max_taps - map.luma.taps.size())) {
      too_large();
    }
  }
}

size_t estimate_map_bytes(std::span<const CameraModel> cameras, const View& view, const Sampling& sampling,
                          const TensorFormat& format, std::span<const PixelFormat> formats) {
  Map unused = {.formats = formats_of(cameras, formats)};
  if (!has_taps(cameras, sampling)) return bytes_without_taps(unused.formats, format, false);
  const std::vector<Projection> projections = make_projections(cameras, view, format.size, false);
  const auto [luma_taps, chroma_taps] =
      expected_taps(make_passes(cameras, projections, view, sampling, format, unused));
  return bytes_without_taps(unused.formats, format, true) + (luma_taps + chroma_taps) * sizeof(Tap);
}

std::vector<std::optional<CameraPoint>> to_camera_pixels(std::span<const CameraModel> cameras, const View& view,
                                                         Size size, std::span<const Vec2> output_pixels) {
  const std::vector<Projection> projections = make_projections(cameras, view, size, false);
  std::vector<std::optional<CameraPoint>> points(output_pixels.size());
  for (size_t i = 0; i < points.size(); ++i) {
    if (const auto sight = clipped_sight(projections, view, size, output_pixels[i])) {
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
