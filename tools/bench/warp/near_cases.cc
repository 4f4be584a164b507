#include <fmt/format.h>

#include <cmath>
#include <random>

#include "tools/bench/warp/methods.h"

namespace camwarp::bench {
namespace {

Size scaled(Size size, double factor) {
  const auto even = [&](int side) { return 2 * static_cast<int>(std::lround(side * factor / 2)); };
  return {even(size.width), even(size.height)};
}

Vec2 scaled(Vec2 pixels, double factor) { return {pixels[0] * factor, pixels[1] * factor}; }

}  // namespace

NamedCase case_near(NamedCase work, unsigned seed) {
  // The standard fixes what the engine gives, but not what distributions make of it.
  std::seed_seq seeds(work.name.begin(), work.name.end());
  std::mt19937 engine(seeds);
  engine.discard(100ULL * seed);
  const auto between = [&](double low, double high) { return low + (high - low) * std::ldexp(engine(), -32); };
  const auto pick = [&](size_t count) { return engine() % count; };
  const auto sometimes = [&] { return pick(2) == 0; };

  const double camera_scale = between(0.7, 1.2), output_scale = between(0.75, 1.25);
  const PixelFormat format = sometimes() ? kPixelFormats[pick(kPixelFormats.size())].format : work.layout.format;
  const Size size = scaled(work.layout.size, camera_scale);
  const size_t row_bytes = FrameLayout::packed(size, format).row_bytes(0);
  work.layout = FrameLayout::packed(size, format, sometimes() ? (row_bytes + 127) / 128 * 128 : 0);

  const TensorFormat& first = work.outputs[0].format;
  const Layout layout = sometimes() ? static_cast<Layout>(pick(kLayoutNames.size())) : first.layout;
  const DType dtype = pick(4) != 0 ? first.dtype : sometimes() ? DType::kFloat16 : DType::kFloat32;
  const Border border = sometimes() ? Border::kConstant : Border::kReplicate;
  const Vec3 turn_deg = {between(-3, 3), between(-3, 3), between(-3, 3)};
  for (NamedOutput& output : work.outputs) {
    for (CameraModel& camera : output.cameras) {
      camera.size = size;
      if (!camera.lens) continue;
      camera.lens->focal_px = scaled(camera.lens->focal_px, camera_scale);
      camera.lens->center_px = scaled(camera.lens->center_px, camera_scale);
    }
    output.format.size = scaled(output.format.size, output_scale);
    output.format.layout = layout;
    output.format.dtype = dtype;
    if (output.view.type == ViewType::kResize) continue;
    output.view.focal_px = scaled(output.view.focal_px, output_scale);
    output.view.center_px = scaled(output.view.center_px, output_scale);
    output.view.metres_per_pixel /= output_scale;
    output.view.rpy_deg = turn_deg;
    output.sampling.border = border;
  }
  work.name = fmt::format("near/{}/{}:{}x{},{}>{}x{},{},{}", work.name, seed, size.width, size.height, name_of(format),
                          first.size.width, first.size.height, name_of(layout), name_of(dtype));
  return work;
}

}  // namespace camwarp::bench
