#include "tools/media/sheet.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "common/error.h"
#include "selfdrive/pipeline/types.h"
#include "transforms/geometry/projection.h"

namespace camwarp {
namespace {

constexpr int kGapPx = 8;
constexpr uint8_t kBackground = 32;
constexpr std::array<uint8_t, 3> kOutline = {0, 255, 90};

using Point = std::array<int, 2>;

struct Image {
  Size size;
  std::vector<uint8_t> rgb = std::vector<uint8_t>(size.area() * 3, kBackground);

  uint8_t* at(int x, int y) { return &rgb[(static_cast<size_t>(y) * size.width + x) * 3]; }

  void paste(Image part, Point corner) {
    for (int y = 0; y < part.size.height; ++y) {
      std::copy_n(part.at(0, y), part.size.width * 3, at(corner[0], corner[1] + y));
    }
  }
};

// Cells of one size, with gaps between them.
struct Cells {
  Size cell;
  int count = 0;
  int columns = 1;

  Point corner(int index) const {
    return {index % columns * (cell.width + kGapPx), index / columns * (cell.height + kGapPx)};
  }
  Size size() const { return {corner(columns - 1)[0] + cell.width, corner(count - 1)[1] + cell.height}; }
  void hold(Size part) {
    cell = {std::max(cell.width, part.width), std::max(cell.height, part.height)};
    ++count;
  }
};

// A camera's picture, shrunk.
struct Thumbnail {
  Size size;
  std::vector<Point> outline;
  std::optional<FrameLayout> planned_for;
  std::unique_ptr<Plan> plan;

  void add_line(const Vec2& from, const Vec2& to) {
    const int steps = 1 + static_cast<int>(std::abs(to[0] - from[0]) + std::abs(to[1] - from[1]));
    for (int step = 0; step <= steps; ++step) {
      const auto along = [&](int axis) {
        return static_cast<int>(std::floor(from[axis] + (to[axis] - from[axis]) * step / steps));
      };
      for (int corner = 0; corner < 4; ++corner) {
        outline.push_back({std::clamp(along(0) + corner % 2, 0, size.width - 1),
                           std::clamp(along(1) + corner / 2, 0, size.height - 1)});
      }
    }
  }

  Image draw(const RigCamera& camera, const Frame* frame, Backend& backend) {
    Image image = {size, std::vector<uint8_t>(size.area() * 3)};
    if (frame != nullptr) {
      if (const FrameLayout layout = frame->layout.tile(camera.region); layout != planned_for) {
        const TensorFormat format = {.size = size, .layout = Layout::kRgbHwc, .color = camera.color};
        const CameraModel whole = {.size = camera.model.size, .chroma_siting = camera.model.chroma_siting};
        Reads reads;
        make_reads({&whole, 1}, {&layout.format, 1}, {.type = ViewType::kResize},
                   {.interpolation = Interpolation::kArea}, format, reads);
        plan = backend.make_plan(reads, {&layout, 1}, format);
        planned_for = layout;
      }
      plan->start({&frame->buffer, 1}, image.rgb);
      backend.finish();
    }
    for (const auto& [x, y] : outline) std::ranges::copy(kOutline, image.at(x, y));
    return image;
  }
};

// Joins neighbouring output pixels that lie on the rim of a camera's part.
void trace_footprints(std::span<const CameraModel> cameras, const RigOutput& output, std::span<Thumbnail> thumbnails) {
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
    const double scale = 1.0 * thumbnails[camera].size.width / cameras[camera].size.width;
    return Vec2{(pixel[0] + 0.5) * scale - 0.5, (pixel[1] + 0.5) * scale - 0.5};
  };
  for (Thumbnail& thumbnail : thumbnails) thumbnail.outline.clear();
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      const int camera = owner(x, y);
      if (camera == kNoCamera || !on_rim(x, y, camera)) continue;
      for (const auto& [right, down] : {std::pair{1, 0}, {-1, 1}, {0, 1}, {1, 1}}) {
        if (!on_rim(x + right, y + down, camera)) continue;
        thumbnails[camera].add_line(point(x, y, camera), point(x + right, y + down, camera));
      }
    }
  }
}

}  // namespace

// One output.
class Sheet::Panel {
 public:
  Panel(const Rig& rig, const RigOutput& output, bool is_alone) : rig_(rig), output_(output) {
    const double longest_px = is_alone && output.cameras.size() == 1 ? 1024 : 512;
    for (const int camera : output.cameras) {
      const auto [width, height] = rig.cameras[camera].model.size;
      const int shrink = static_cast<int>(std::ceil(std::max(width, height) / longest_px));
      thumbnails_.push_back({{std::max(1, width / shrink), std::max(1, height / shrink)}});
      cells_.hold(thumbnails_.back().size);
    }
    cells_.columns = static_cast<int>(std::ceil(std::sqrt(cells_.count)));
  }

  Size size() const {
    const Size cameras = cells_.size(), shown = output_.format.size;
    return {cameras.width + kGapPx + shown.width, std::max(cameras.height, shown.height)};
  }

  Image draw(const TensorInfo& info, std::span<const uint8_t> bytes, const FrameOf& frame_of, Backend& backend) {
    std::vector<Pose> poses = rig_.poses();
    for (const Calibration& calibration : info.calibrations) {
      const int camera = rig_.find_camera(calibration.camera);
      if (camera >= 0) poses[camera] = pose_of(rig_.cameras[camera], calibration);
    }
    if (poses != traced_for_) trace_footprints(output_cameras(rig_, output_, poses), output_, thumbnails_);
    traced_for_ = std::move(poses);

    Image panel = {size()};
    for (int place = 0; place < cells_.count; ++place) {
      const RigCamera& camera = rig_.cameras[output_.cameras[place]];
      const auto source = std::ranges::find_if(
          info.sources, [&](const TensorSource& each) { return each.history == 0 && each.camera == camera.name; });
      const Frame* frame = source == info.sources.end() ? nullptr : frame_of(*source);
      panel.paste(thumbnails_[place].draw(camera, frame, backend), cells_.corner(place));
    }
    const Size shown = output_.format.size;
    const int entries = std::max(1, static_cast<int>(output_.history.size()));
    panel.paste({shown, decode_to_rgb(output_.format, bytes, entries - 1, entries)},
                {panel.size.width - shown.width, (panel.size.height - shown.height) / 2});
    return panel;
  }

  size_t tensor_bytes() const { return output_.tensor_bytes(); }

 private:
  const Rig& rig_;
  const RigOutput& output_;
  std::vector<Thumbnail> thumbnails_;
  Cells cells_;
  std::vector<Pose> traced_for_;
};

Sheet::Sheet(Rig rig, std::string_view name) : rig_(std::move(rig)), backend_(make_backend("cpu")) {
  const std::vector<int> outputs = rig_.output_indices(name);
  for (const int output : outputs) panels_.emplace_back(rig_, rig_.outputs[output], outputs.size() == 1);
}

Sheet::~Sheet() = default;

Frame Sheet::draw(const Tensor& tensor, const FrameOf& frame_of) {
  const size_t part_bytes = panels_.front().tensor_bytes();
  if (tensor.bytes.size() != part_bytes * panels_.size()) refuse("tensor \"{}\" is not its rig's", tensor.info.output);
  Cells cells;
  for (const Panel& panel : panels_) cells.hold(panel.size());
  // The most columns that leave the sheet no wider than a screen's shape.
  constexpr double kWidest = 2.2;
  for (cells.columns = cells.count; cells.columns > 1 && cells.size().width > kWidest * cells.size().height;) {
    --cells.columns;
  }
  Image sheet = {{cells.size().half().width * 2, cells.size().half().height * 2}};
  for (int part = 0; part < cells.count; ++part) {
    const auto bytes = std::span(tensor.bytes).subspan(part * part_bytes, part_bytes);
    sheet.paste(panels_[part].draw(tensor.info, bytes, frame_of, *backend_), cells.corner(part));
  }
  return Frame::owning(std::move(sheet.rgb), FrameLayout::packed(sheet.size, PixelFormat::kRgb));
}

}  // namespace camwarp
