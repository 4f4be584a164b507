#include "transforms/batch/batch.h"

#include <limits>

#include "selfdrive/pipeline/output_planner.h"
#include "selfdrive/pipeline/types.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

using Pair = std::array<int, 2>;

// NumPy has aligned the array.
template <typename T>
std::span<T> values(const Borrowed& array) {
  return {reinterpret_cast<T*>(array.bytes().data()), array.bytes().size() / sizeof(T)};
}

// Calls `work(value)` without the GIL. `value` is the one element of the array `like`: a float, or else the unsigned
// integer with its bits.
template <typename Work>
void with_value(nb::handle like, Work&& work) {
  const bool is_float = nb::cast<std::string>(like.attr("dtype").attr("kind")) == "f";
  const Borrowed value(like, Borrowed::kPacked);
  const Unlocked unlocked;
  if (is_float) return work(values<float>(value)[0]);
  if (value.bytes().size() == sizeof(uint8_t)) return work(values<uint8_t>(value)[0]);
  if (value.bytes().size() == sizeof(uint16_t)) return work(values<uint16_t>(value)[0]);
  if (value.bytes().size() == sizeof(uint32_t)) return work(values<uint32_t>(value)[0]);
  work(values<uint64_t>(value)[0]);
}

// One output with its cameras posed, and its view changed. The rig outlives it.
class Geometry {
 public:
  Geometry(const Rig& rig, const std::string& output, const nb::dict& poses, nb::handle view)
      : rig_(rig),
        output_(rig.outputs[rig.output_index(output)]),
        view_(to_view(rig, output_, view)),
        poses_(rig.poses()) {
    for (const auto [name, pose] : poses) {
      const auto camera = nb::cast<std::string>(name);
      const int index = rig.camera_index(camera);
      poses_[index] = pose_of(rig.cameras[index], to_calibration(camera, pose, 1));
    }
    cameras_ = output_cameras(rig, output_, poses_);
  }

  // `frames` holds packed frames of the output's one camera, and `out` has a row of tensors for each.
  void warp(Backend& backend, std::span<const uint8_t> frames, size_t column, size_t columns,
            std::span<uint8_t> out) const {
    const size_t frame_bytes = packed_layout(rig_.sources[rig_.cameras[output_.cameras.front()].source]).end();
    const size_t tensor_bytes = output_.format.frame_bytes(), count = frames.size() / frame_bytes;
    if (out.size() != count * columns * tensor_bytes) refuse("the frames have the wrong size");
    OutputPlanner planner(rig_, output_);
    const std::unique_ptr<Plan> plan = planner.plan(backend, planner.request(poses_, {}, view_));
    for (size_t row = 0; row < count; ++row) {
      const FrameBuffer frame{frames.subspan(row * frame_bytes, frame_bytes)};
      plan->start({&frame, 1}, out.subspan((row * columns + column) * tensor_bytes, tensor_bytes));
      backend.finish();
    }
  }

  Map make() const {
    const Unlocked unlocked;
    std::vector<PixelFormat> formats;
    for (const int camera : output_.cameras) formats.push_back(rig_.sources[rig_.cameras[camera].source].format);
    Map map;
    make_map(cameras_, view_, output_.sampling, output_.format, map, rig_.settings.memory_budget_bytes, formats);
    return map;
  }

  // From packed float64 triples to as many.
  nb::object project(nb::handle points) const {
    const Borrowed borrowed(points, Borrowed::kPacked);
    std::vector<double> flat;
    {
      const Unlocked unlocked;
      for (const Vec3& pixel : project_points(cameras_, view_, output_.format.size, values<const Vec3>(borrowed))) {
        flat.insert(flat.end(), pixel.begin(), pixel.end());
      }
    }
    return to_array(std::move(flat));
  }

  // Of the luma: (camera, x32, y32).
  nb::tuple map() const {
    GridMap grid = make().luma;
    return nb::make_tuple(to_array(std::move(grid.camera)), to_array(std::move(grid.x32)),
                          to_array(std::move(grid.y32)));
  }

  nb::object mask() const {
    std::vector<uint8_t> mask;
    {
      const Unlocked unlocked;
      mask = valid_mask(cameras_, view_, output_.format.size);
    }
    return to_array(std::move(mask));
  }

  // From packed float64 pairs to (camera, pixel); -1 and NaN where no camera sees the point.
  nb::tuple to_camera(nb::handle points) const {
    const Borrowed borrowed(points, Borrowed::kPacked);
    const std::span<const Vec2> output_pixels = values<const Vec2>(borrowed);
    std::vector<int32_t> cameras;
    std::vector<double> pixels;
    {
      const Unlocked unlocked;
      constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
      for (const auto& found : to_camera_pixels(cameras_, view_, output_.format.size, output_pixels)) {
        const CameraPoint point = found.value_or(CameraPoint{-1, {kNan, kNan}});
        cameras.push_back(point.camera);
        pixels.insert(pixels.end(), point.pixel.begin(), point.pixel.end());
      }
    }
    return nb::make_tuple(to_array(std::move(cameras)), to_array(std::move(pixels)));
  }

  // `images` has an array for each of the output's cameras.
  void labels(const nb::list& images, int count, int channels, nb::handle fill, nb::handle out) const {
    const Map map = make();
    const Borrowed result(out, Borrowed::kWritable);
    for (int camera = 0; camera < std::ssize(cameras_); ++camera) {
      const Borrowed input(images[camera], Borrowed::kPacked);
      const BatchShape shape = {count, cameras_[camera].size, channels};
      with_value(fill, [&]<typename T>(T value) {
        warp_labels<T>(values<T>(input), shape, map, camera, value, values<T>(result));
      });
    }
  }

 private:
  const Rig& rig_;
  const RigOutput& output_;
  View view_;
  std::vector<Pose> poses_;
  std::vector<CameraModel> cameras_;
};

void untile_array(nb::handle image, Pair image_size, int count, Pair size, int channels, bool bottom_up,
                  nb::handle like, nb::handle out) {
  const Borrowed input(image, Borrowed::kPacked), result(out, Borrowed::kWritable);
  with_value(like, [&]<typename T>(T) {
    untile<T>(values<T>(input), {image_size[0], image_size[1]}, {count, {size[0], size[1]}, channels},
              bottom_up ? TileOrder::kBottomUp : TileOrder::kTopDown, values<T>(result));
  });
}

void warp_arrays(nb::handle images, int count, Pair image_size, int channels, nb::handle matrices, Pair size,
                 const std::string& interpolation, const std::string& border, nb::handle fill, nb::handle out) {
  const Sampling sampling = {named<Interpolation>(kInterpolationNames, "interpolation", interpolation),
                             named<Border>(kBorderNames, "border", border)};
  const Borrowed input(images, Borrowed::kPacked), image_from_output(matrices, Borrowed::kPacked);
  const Borrowed result(out, Borrowed::kWritable);
  with_value(fill, [&]<typename T>(T value) {
    warp_images<T>(values<T>(input), {count, {image_size[0], image_size[1]}, channels}, values<Mat3>(image_from_output),
                   {size[0], size[1]}, sampling, value, values<T>(result));
  });
}

// `posed` has a Geometry for each column of `out`.
void warp_frame_arrays(const Rig& rig, nb::handle frames, const nb::list& posed, const std::string& backend_name,
                       nb::handle out) {
  const Borrowed input(frames, Borrowed::kPacked), result(out, Borrowed::kWritable);
  std::vector<const Geometry*> columns;
  for (const nb::handle geometry : posed) columns.push_back(nb::cast<const Geometry*>(geometry));

  const Unlocked unlocked;
  const std::unique_ptr<Backend> backend = make_backend(backend_name, {.threads = rig.settings.threads});
  for (size_t column = 0; column < columns.size(); ++column) {
    columns[column]->warp(*backend, input.bytes(), column, columns.size(), result.bytes());
  }
}

}  // namespace

void bind_batch(nb::module_& module) {
  nb::class_<Geometry>(module, "Geometry")
      .def(nb::init<const Rig&, const std::string&, const nb::dict&, nb::handle>(), nb::keep_alive<1, 2>())
      .def("project", &Geometry::project)
      .def("map", &Geometry::map)
      .def("mask", &Geometry::mask)
      .def("to_camera", &Geometry::to_camera)
      .def("labels", &Geometry::labels);
  module.def("untile", &untile_array);
  module.def("warp_images", &warp_arrays);
  module.def("warp_frames", &warp_frame_arrays);
}

}  // namespace camwarp::python
