#include "tools/media/sheet.h"

#include <algorithm>
#include <cmath>

#include "tools/media/png.h"
#include "transforms/backend.h"
#include "transforms/geometry/projection.h"

namespace camwarp {
namespace {

constexpr int kGapPx = 8;

struct Image {
  Size size;
  std::vector<uint8_t> rgb;

  uint8_t* at(int x, int y) { return &rgb[(static_cast<size_t>(y) * size.width + x) * 3]; }

  void paste(Image part, int left, int top) {
    for (int y = 0; y < part.size.height; ++y) std::copy_n(part.at(0, y), part.size.width * 3, at(left, top + y));
  }

  void draw_line(const Vec2& from, const Vec2& to) {
    const int steps = 1 + static_cast<int>(std::abs(to[0] - from[0]) + std::abs(to[1] - from[1]));
    for (int step = 0; step <= steps; ++step) {
      const auto along = [&](int axis) {
        return static_cast<int>(std::floor(from[axis] + (to[axis] - from[axis]) * step / steps));
      };
      for (int corner = 0; corner < 4; ++corner) {
        uint8_t* pixel = at(std::clamp(along(0) + corner % 2, 0, size.width - 1),
                            std::clamp(along(1) + corner / 2, 0, size.height - 1));
        std::ranges::copy(std::array<uint8_t, 3>{0, 255, 90}, pixel);
      }
    }
  }
};

Image camera_image(const RigCamera& camera, const std::optional<Frame>& frame, Size size) {
  Image image = {size, std::vector<uint8_t>(size.area() * 3)};
  if (!frame) return image;
  const TensorFormat format = {.size = size, .layout = Layout::kRgbHwc, .color = camera.color};
  const CameraModel whole = {.size = camera.model.size, .chroma_siting = camera.model.chroma_siting};
  Map map;
  make_map({&whole, 1}, {.type = ViewType::kResize}, {.interpolation = Interpolation::kArea}, format, map);
  const FrameLayout layout = frame->layout.tile(camera.region);
  const FrameBuffer buffer = frame->buffer;
  const std::unique_ptr<Backend> backend = make_backend("reference");
  backend->make_plan(map, {&layout, 1}, format)->start({&buffer, 1}, image.rgb);
  return image;
}

// Joins neighbouring output pixels that lie on the rim of a camera's part.
void draw_footprints(std::span<const CameraModel> cameras, const RigOutput& output, std::span<Image> images) {
  const Size size = output.format.size;
  const std::vector<Projection> projections = make_projections(cameras, output.view, size, true);
  const GridDirections directions(output.view, size, {size});
  std::vector<uint8_t> owners;
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      owners.push_back(
          static_cast<uint8_t>(best_sight(projections, directions.at(x, y)).value_or(Sight{kNoCamera}).camera));
    }
  }
  const auto owner = [&](int x, int y) -> int {
    const bool inside = x >= 0 && y >= 0 && x < size.width && y < size.height;
    return inside ? owners[static_cast<size_t>(y) * size.width + x] : kNoCamera;
  };
  const auto on_rim = [&](int x, int y, int camera) {
    return owner(x, y) == camera && (owner(x - 1, y) != camera || owner(x + 1, y) != camera ||
                                     owner(x, y - 1) != camera || owner(x, y + 1) != camera);
  };
  const auto point = [&](int x, int y, int camera) {
    const Vec2 pixel = *projections[camera].pixel(directions.at(x, y));
    const double scale = 1.0 * images[camera].size.width / cameras[camera].size.width;
    return Vec2{(pixel[0] + 0.5) * scale - 0.5, (pixel[1] + 0.5) * scale - 0.5};
  };
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      const int camera = owner(x, y);
      if (camera == kNoCamera || !on_rim(x, y, camera)) continue;
      for (const auto& [right, down] : {std::pair{1, 0}, {-1, 1}, {0, 1}, {1, 1}}) {
        if (!on_rim(x + right, y + down, camera)) continue;
        images[camera].draw_line(point(x, y, camera), point(x + right, y + down, camera));
      }
    }
  }
}

}  // namespace

void write_sheet(const std::filesystem::path& path, const Rig& rig, const RigOutput& output,
                 std::span<const Pose> poses, std::span<const std::optional<Frame>> frames,
                 std::span<const uint8_t> tensor) {
  const int count = static_cast<int>(output.cameras.size());
  const int columns = static_cast<int>(std::ceil(std::sqrt(count))), rows = (count + columns - 1) / columns;
  const double longest_px = count == 1 ? 1024 : 512;
  std::vector<Image> images;
  Size cell;
  for (const int index : output.cameras) {
    const RigCamera& camera = rig.cameras[index];
    const auto [width, height] = camera.model.size;
    const int shrink = static_cast<int>(std::ceil(std::max(width, height) / longest_px));
    const Size size = {std::max(1, width / shrink), std::max(1, height / shrink)};
    images.push_back(camera_image(camera, frames[camera.source], size));
    cell = {std::max(cell.width, size.width + kGapPx), std::max(cell.height, size.height + kGapPx)};
  }
  draw_footprints(output_cameras(rig, output, poses), output, images);

  const Size shown = output.format.size;
  const Size size = {columns * cell.width + shown.width, std::max(rows * cell.height - kGapPx, shown.height)};
  Image sheet = {size, std::vector<uint8_t>(size.area() * 3, 32)};
  for (int i = 0; i < count; ++i)
    sheet.paste(std::move(images[i]), i % columns * cell.width, i / columns * cell.height);
  const int entries = std::max(1, static_cast<int>(output.history.size()));
  sheet.paste({shown, decode_to_rgb(output.format, tensor, entries - 1, entries)}, columns * cell.width,
              (size.height - shown.height) / 2);
  write_png(path, size, sheet.rgb);
}

}  // namespace camwarp
