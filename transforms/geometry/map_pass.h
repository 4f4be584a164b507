#pragma once

#include <span>
#include <vector>

#include "transforms/geometry/positions.h"
#include "transforms/geometry/projection.h"

namespace camwarp {

// One walk over a grid of the output. YUV layouts take two, for luma and chroma; RGB layouts fill both planes' maps
// in one, since they share their points.
struct MapPass {
  struct Plane {
    GridMap* map;
    std::vector<PlanePositions> positions;  // By camera.
  };

  std::span<const CameraModel> cameras;
  std::span<const Projection> projections;
  const View& view;
  const Sampling& sampling;
  Size output_size;
  Grid grid;
  std::vector<Plane> planes;
  // With a constant border: a sample that reads only border gets no camera, and so exactly the padding, which a change
  // of colour model would not give back.
  bool drops_misses = false;

  void store(const Plane& plane, size_t index, int camera, const Position32& position) const {
    plane.map->camera[index] = static_cast<uint8_t>(camera);
    plane.map->x32[index] = position[0];
    plane.map->y32[index] = position[1];
  }
  void store_unseen(size_t index) const {
    for (const Plane& plane : planes) store(plane, index, kNoCamera, {0, 0});
  }
};

// Each sample is one read. The maps already have their size.
void fill_single_reads(const MapPass& pass);

// The same reads of one plane, if they all come from one homography.
std::optional<PerspectiveGrid> perspective_reads(const MapPass& pass, size_t plane);
// The reads of make_map(), if they have this form. Nothing for upright resizes, whose own forms are as quick to plan.
std::optional<PerspectiveMap> make_perspective_map(const CameraModel& camera, PixelFormat pixel_format,
                                                   const View& view, const Sampling& sampling,
                                                   const TensorFormat& format);

// `area` and `feather`. Returns false, leaving the maps unfinished, once they would hold more than `max_taps`.
bool fill_blended_reads(const MapPass& pass, size_t max_taps);
// Of one camera without crops, through a homography that only scales and shifts. Nothing if the camera is not seen, or
// if samples differ in their number of taps.
std::optional<SeparableGrid> separable_reads(const MapPass& pass, const MapPass::Plane& plane);
// For each of the pass's planes.
std::array<size_t, 2> estimate_taps(const MapPass& pass);

}  // namespace camwarp
