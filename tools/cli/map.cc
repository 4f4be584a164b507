#include <algorithm>
#include <bit>

#include "common/files.h"
#include "common/flags.h"
#include "common/log.h"
#include "selfdrive/recordings/npy.h"
#include "selfdrive/recordings/recording.h"
#include "selfdrive/rig/rig.h"
#include "tools/cli/command.h"
#include "tools/media/png.h"
#include "transforms/geometry/stitch_maps.h"

namespace camwarp {
namespace {

constexpr std::string_view kSummary = "Write an output's coordinate, valid, score, camera-index and padding maps";

using Shade = std::array<double, 3>;  // Red, green and blue, from 0 to 1.

Shade camera_shade(int camera, double brightness = 1) {
  constexpr std::array<Shade, 8> kShades = {{{.9, .3, .2},
                                             {.2, .5, .9},
                                             {.3, .8, .3},
                                             {.95, .8, .2},
                                             {.7, .4, .9},
                                             {.2, .8, .8},
                                             {.95, .55, .7},
                                             {.6, .6, .6}}};
  Shade shade = kShades[camera % kShades.size()];
  const int round = camera / static_cast<int>(kShades.size());
  for (double& value : shade) value *= brightness * (1 - 0.2 * round);
  return shade;
}

// The mean of the mask's cameras.
Shade mask_shade(uint32_t mask) {
  Shade sum = {0, 0, 0};
  for (uint32_t rest = mask; rest != 0; rest &= rest - 1) {
    const Shade shade = camera_shade(std::countr_zero(rest), 1.0 / std::popcount(mask));
    for (int c = 0; c < 3; ++c) sum[c] += shade[c];
  }
  return sum;
}

template <typename T, typename ShadeOf>
void write_map(const std::string& stem, std::string_view dtype, const std::vector<int64_t>& shape,
               const std::vector<T>& values, Size size, const ShadeOf& shade_of) {
  write_npy(stem + ".npy", dtype, shape, {reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(T)});
  std::vector<uint8_t> rgb;
  rgb.reserve(size.area() * 3);
  for (size_t i = 0; i < size.area(); ++i) {
    for (const double value : shade_of(i)) rgb.push_back(static_cast<uint8_t>(255 * std::clamp(value, 0.0, 1.0)));
  }
  write_png(stem + ".png", size, rgb);
}

void write_maps(const Rig& rig, const RigOutput& output, int padding_px, const std::filesystem::path& folder) {
  const std::vector<CameraModel> cameras = output_cameras(rig, output);
  const Size size = output.format.size;
  const StitchMaps maps = make_stitch_maps(cameras, output.view, size, padding_px, rig.settings.memory_budget_bytes);
  const std::string stem = (folder / output.name).string();
  const int64_t count = maps.cameras, height = size.height, width = size.width;
  // The pictures of the per-camera maps show the camera that is sampled.
  const auto sampled = [&](auto shade_of) {
    return [&, shade_of](size_t i) {
      const int camera = maps.camera_index[i];
      return camera == kNoCamera ? Shade{} : shade_of(camera, camera * size.area() + i);
    };
  };
  write_map(stem + ".coordinates", "float32", {count, height, width, 2}, maps.coordinates, size,
            sampled([&](int camera, size_t own) {
              const Size image = cameras[camera].size;
              return Shade{1.0 * maps.coordinates[2 * own] / image.width,
                           1.0 * maps.coordinates[2 * own + 1] / image.height, 0.4};
            }));
  write_map(stem + ".score", "float32", {count, height, width}, maps.score, size,
            sampled([&](int camera, size_t own) { return camera_shade(camera, (maps.score[own] + 1) / 2); }));
  write_map(stem + ".camera_index", "uint8", {height, width}, maps.camera_index, size,
            sampled([](int camera, size_t) { return camera_shade(camera); }));
  write_map(stem + ".valid", "uint32", {height, width}, maps.valid, size,
            [&](size_t i) { return mask_shade(maps.valid[i]); });
  write_map(stem + ".padding", "uint32", {height, width}, maps.padding, size,
            [&](size_t i) { return mask_shade(maps.padding[i]); });
  fmt::print("{}.{{coordinates,valid,score,camera_index,padding}}.{{npy,png}}\n", stem);
}

int run(int argc, char** argv) {
  std::string config, name, out;
  std::optional<int64_t> padding;
  Flags flags("camwarp map", std::string(kSummary));
  flags.add("--config", "RIG", &config, "The rig file, or the name of a ready-made rig", Flags::Need::kRequired);
  flags.add("--output", "NAME", &name, "Only this output or stack (default: all)");
  flags.add("--padding", "PIXELS", &padding, "Instead of the output's padding_px").within(0, 1024);
  flags.add("--out", "DIR", &out, "Where to write OUTPUT.MAP.npy and .png", Flags::Need::kRequired);
  if (!flags.parse(argc, argv)) return 0;

  const Rig rig = load_rig(config);
  for (const std::string& warning : rig.warnings) log_warning("{}", warning);
  const std::vector<std::filesystem::path> inputs = rig_files(config, rig);
  for (const RigOutput& output : rig.outputs) {
    if (!name.empty() && std::ranges::count(rig.output_indices(name), rig.find_output(output.name)) == 0) continue;
    for (const std::string_view map : {"coordinates", "valid", "score", "camera_index", "padding"}) {
      for (const std::string_view extension : {"npy", "png"}) {
        refuse_to_replace(std::filesystem::path(out) / fmt::format("{}.{}.{}", output.name, map, extension), inputs);
      }
    }
    write_maps(rig, output, static_cast<int>(padding.value_or(output.sampling.padding_px)), out);
  }
  return 0;
}

const Command kCommand("map", kSummary, run);

}  // namespace
}  // namespace camwarp
