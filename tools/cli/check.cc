#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/error.h"
#include "common/flags.h"
#include "common/log.h"
#include "selfdrive/rig/rig.h"
#include "tools/cli/command.h"
#include "transforms/geometry/projection.h"

namespace camwarp {
namespace {

constexpr std::string_view kSummary = "Explain a rig: cameras, tensor shapes, coverage and memory";

double mib(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

std::string shape_text(const std::vector<int64_t>& shape) { return fmt::format("{}", fmt::join(shape, "x")); }

void print_camera(const Rig& rig, const RigCamera& camera) {
  const CameraModel& model = camera.model;
  const RigSource& source = rig.sources[camera.source];
  fmt::print("camera {}: {}x{}, {}, {} {}, chroma {}\n", camera.name, model.size.width, model.size.height,
             name_of(source.format), kColorMatrixNames[static_cast<size_t>(camera.color.matrix)],
             kColorRangeNames[static_cast<size_t>(camera.color.range)],
             kChromaSitingNames[static_cast<size_t>(model.chroma_siting)]);
  if (source.name != camera.name || source.size != model.size) {
    fmt::print("  source    {}, {}x{}, from ({}, {})\n", source.name, source.size.width, source.size.height,
               camera.region.x, camera.region.y);
  }
  if (source.visionipc) {
    fmt::print("  visionipc {} of {}\n", kVisionStreamNames[static_cast<size_t>(source.visionipc->stream)],
               source.visionipc->server);
  }
  if (source.v4l2) fmt::print("  v4l2      {}\n", source.v4l2->device);
  if (source.ros) fmt::print("  ros       {}\n", source.ros->topic);
  if (source.clock != CaptureClock::kOwn) {
    fmt::print("  clock     {}\n", kCaptureClockNames[static_cast<size_t>(source.clock)]);
  }
  if (const std::optional<Rect>& crop = model.crop) {
    fmt::print("  crop      [{}, {}, {}, {}]\n", crop->x, crop->y, crop->size.width, crop->size.height);
  }
  if (const std::optional<Circle>& circle = model.crop_circle) {
    fmt::print("  circle    center [{:g}, {:g}], radius {:g}\n", circle->center_px[0], circle->center_px[1],
               circle->radius_px);
  }
  if (!model.lens) return;
  const Lens& lens = *model.lens;
  fmt::print("  lens      {}, focal [{:.8g}, {:.8g}], center [{:.8g}, {:.8g}]", name_of(lens.model), lens.focal_px[0],
             lens.focal_px[1], lens.center_px[0], lens.center_px[1]);
  if (lens.skew_px != 0) fmt::print(", skew {:.8g}", lens.skew_px);
  fmt::print(", sees up to {:.1f} degrees from its axis\n", deg_from_rad(LensProjector(lens).limit_rad()));
  size_t terms = lens.coefficients.size();
  while (terms > 0 && lens.coefficients[terms - 1] == 0) --terms;
  if (terms > 0) fmt::print("  terms     {:.8g}\n", fmt::join(std::span(lens.coefficients).first(terms), " "));
  const Vec3 angles = model.pose.rpy_deg(), position = model.pose.position_m;
  fmt::print("  pose      rpy_deg [{:.3f}, {:.3f}, {:.3f}], position_m [{:g}, {:g}, {:g}]\n", angles[0] + 0.0,
             angles[1] + 0.0, angles[2] + 0.0, position[0], position[1], position[2]);
}

// The part of the output that each camera fills, from at most 512 by 512 of its pixels.
std::vector<double> coverage(std::span<const CameraModel> cameras, const RigOutput& output) {
  const Size size = output.format.size, probes = {std::min(size.width, 512), std::min(size.height, 512)};
  const std::vector<Projection> projections = make_projections(cameras, output.view, size, true);
  const GridDirections directions(output.view, size, {size});
  std::vector<double> parts(cameras.size());
  for (int row = 0; row < probes.height; ++row) {
    for (int column = 0; column < probes.width; ++column) {
      const Vec3 direction = directions.at((2 * column + 1) * size.width / (2 * probes.width),
                                           (2 * row + 1) * size.height / (2 * probes.height));
      if (const auto sight = best_sight(projections, direction))
        parts[sight->camera] += 1 / static_cast<double>(probes.area());
    }
  }
  return parts;
}

// As keys that could stand in the rig in its place.
void print_preprocess(const Rig& rig, const RigOutput& output) {
  const RigCamera& camera = rig.cameras[output.cameras[0]];
  const TensorFormat& format = output.format;
  fmt::print("  preprocess {}:\n    size: [{}, {}]\n", output.preprocess, format.size.width, format.size.height);
  if (output.view.type == ViewType::kResize) {
    const Rect image = place_image(output.view, camera.model.size, format.size);
    fmt::print("    view: {{type: resize, scaled_size: [{}, {}], offset: [{}, {}], flip: {}, rotate_deg: {}}}\n",
               image.size.width, image.size.height, image.x, image.y, output.view.flip, output.view.rotate_deg);
  }
  fmt::print("    interpolation: {}\n    layout: {}\n    dtype: {}\n",
             kInterpolationNames[static_cast<size_t>(output.sampling.interpolation)], name_of(format.layout),
             name_of(format.dtype));
  if (const Normalization& normalize = format.normalize; format.dtype != DType::kUint8) {
    fmt::print("    normalize: {{divisor: {:.12g}, mean: [{}], std: [{}], in_float32: {}}}\n", normalize.divisor,
               fmt::join(normalize.mean, ", "), fmt::join(normalize.std, ", "), normalize.in_float32);
  }
  fmt::print("    border_value: [{}]\n    pad_after_normalize: {}\n", fmt::join(format.border_value, ", "),
             format.pad_after_normalize);
  if (!rig.sources[camera.source].format_is_given) {
    fmt::print("  note      image files are decoded to nv12; for the library's bytes, give \"{}\" `format: rgb`\n",
               camera.name);
  }
}

void print_side(std::span<const SideTensor> side) {
  for (const SideTensor& tensor : side) {
    fmt::print("  side      {}: {}\n", tensor.name, kSideKindNames[static_cast<size_t>(tensor.kind)]);
  }
}

void print_output(const Rig& rig, const RigOutput& output) {
  fmt::print("output {}: {} {}, {}, {} view of {}x{}, {}\n", output.name, shape_text(output.shape()),
             name_of(output.format.dtype), name_of(output.format.layout), name_of(output.view.type),
             output.format.size.width, output.format.size.height,
             kInterpolationNames[static_cast<size_t>(output.sampling.interpolation)]);
  if (!output.preprocess.empty()) print_preprocess(rig, output);
  const std::vector<CameraModel> cameras = output_cameras(rig, output);
  const std::vector<double> parts = coverage(cameras, output);
  fmt::print("  coverage ");
  for (size_t c = 0; c < parts.size(); ++c)
    fmt::print(" {} {:.1f}%", rig.cameras[output.cameras[c]].name, 100 * parts[c]);
  fmt::print("\n");
  if (const auto m =
          cameras.size() == 1 ? camera_from_output(cameras[0], output.view, output.format.size) : std::nullopt) {
    for (size_t i = 0; i < m->size(); ++i)
      fmt::print("{}{:.9g}", i == 0 ? "  camera_from_output [" : ", ", (*m)[i] + 0.0);
    fmt::print("]\n");
  }
  fmt::print("  memory    {:.1f} MiB\n", mib(estimate_memory(rig, output).total()));
  print_side(output.side);
}

void print_set(const Rig& rig, const RigSet& set) {
  fmt::print("set {}:", set.name);
  for (const int output : set.outputs) fmt::print(" {}", rig.outputs[output].name);
  fmt::print(", paired within {:g} ms", set.tolerance_ms);
  if (!set.stack.empty()) {
    fmt::print(", stacked as {}: {}x{}", set.stack, set.outputs.size(),
               shape_text(rig.outputs[set.outputs[0]].shape()));
  }
  fmt::print("{}\n", set.on_missing == OnMissing::kBlank ? ", going on without a lost camera" : "");
  print_side(set.side);
}

int run(int argc, char** argv) {
  std::string config;
  bool print_text = false;
  Flags flags("camwarp check", std::string(kSummary));
  flags.add("--config", "RIG", &config, "The rig file, or the name of a ready-made rig", Flags::Need::kRequired);
  flags.add("--print", "", &print_text, "Print the rig's YAML instead, to start your own from a ready-made one");
  if (!flags.parse(argc, argv)) return 0;

  const Rig rig = load_rig(config);
  if (print_text) {
    fmt::print("{}", rig.text.yaml);
    return 0;
  }
  for (const std::string& warning : rig.warnings) log_warning("{}", warning);
  for (const RigCamera& camera : rig.cameras) print_camera(rig, camera);
  for (const RigOutput& output : rig.outputs) print_output(rig, output);
  for (const RigSet& set : rig.sets) print_set(rig, set);
  const MemoryEstimate memory = estimate_memory(rig);
  fmt::print("memory: at most {:.1f} MiB (maps and plans {:.1f}, history {:.1f}, rings {:.1f}) of a budget of {:.0f}\n",
             mib(memory.total()), mib(memory.maps_and_plans), mib(memory.history), mib(memory.rings),
             mib(rig.settings.memory_budget_bytes));
  return 0;
}

const Command kCommand("check", kSummary, run);

}  // namespace
}  // namespace camwarp
