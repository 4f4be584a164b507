#include "transforms/batch/batch.h"

#include <limits>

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

// Calls `work(T())` without the GIL. `type` is NumPy's character for T.
template <typename Work>
void with_type(char type, Work&& work) {
  const nb::gil_scoped_release unlocked;
  if (type == 'B') return work(uint8_t{});
  if (type == 'I') return work(uint32_t{});
  work(float{});
}

// One output with its cameras posed.
class Geometry {
 public:
  Geometry(const Rig& rig, const std::string& output, const nb::dict& poses)
      : output_(rig.outputs[rig.output_index(output)]), max_bytes_(rig.settings.memory_budget_bytes) {
    std::vector<Pose> posed = rig.poses();
    for (const auto [name, pose] : poses) {
      const auto camera = nb::cast<std::string>(name);
      const int index = rig.camera_index(camera);
      posed[index] = pose_of(rig.cameras[index], to_calibration(camera, pose, 1));
    }
    cameras_ = output_cameras(rig, output_, posed);
  }

  Map make() const {
    const nb::gil_scoped_release unlocked;
    Map map;
    make_map(cameras_, output_.view, output_.sampling, output_.format, map, max_bytes_);
    return map;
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
      const nb::gil_scoped_release unlocked;
      mask = valid_mask(cameras_, output_.view, output_.format.size);
    }
    return to_array(std::move(mask));
  }

  // From packed float64 pairs to (camera, pixel); -1 and NaN where no camera sees the point.
  nb::tuple to_camera(nb::handle points) const {
    const Borrowed borrowed(points, Borrowed::kPacked);
    std::vector<Vec2> output_pixels(borrowed.bytes().size() / sizeof(Vec2));
    std::copy_n(borrowed.bytes().data(), output_pixels.size() * sizeof(Vec2),
                reinterpret_cast<uint8_t*>(output_pixels.data()));
    std::vector<int32_t> cameras;
    std::vector<double> pixels;
    {
      const nb::gil_scoped_release unlocked;
      constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
      for (const auto& found : to_camera_pixels(cameras_, output_.view, output_.format.size, output_pixels)) {
        const CameraPoint point = found.value_or(CameraPoint{-1, {kNan, kNan}});
        cameras.push_back(point.camera);
        pixels.insert(pixels.end(), point.pixel.begin(), point.pixel.end());
      }
    }
    return nb::make_tuple(to_array(std::move(cameras)), to_array(std::move(pixels)));
  }

  // `images` has an array for each of the output's cameras.
  void labels(const nb::list& images, int count, int channels, char type, double fill, nb::handle out) const {
    const Map map = make();
    const Borrowed result(out, Borrowed::kWritable);
    for (int camera = 0; camera < std::ssize(cameras_); ++camera) {
      const Borrowed input(images[camera], Borrowed::kPacked);
      const BatchShape shape = {count, cameras_[camera].size, channels};
      with_type(type, [&]<typename T>(T) {
        warp_labels<T>(values<T>(input), shape, map, camera, static_cast<T>(fill), values<T>(result));
      });
    }
  }

 private:
  RigOutput output_;
  size_t max_bytes_;
  std::vector<CameraModel> cameras_;
};

void untile_array(nb::handle image, Pair image_size, int count, Pair size, int channels, bool bottom_up, char type,
                  nb::handle out) {
  const Borrowed input(image, Borrowed::kPacked), result(out, Borrowed::kWritable);
  with_type(type, [&]<typename T>(T) {
    untile<T>(values<T>(input), {image_size[0], image_size[1]}, {count, {size[0], size[1]}, channels},
              bottom_up ? TileOrder::kBottomUp : TileOrder::kTopDown, values<T>(result));
  });
}

void warp_arrays(nb::handle images, int count, Pair image_size, int channels, nb::handle matrices, Pair size,
                 const std::string& interpolation, const std::string& border, char type, double fill, nb::handle out) {
  const Sampling sampling = {named<Interpolation>(kInterpolationNames, "interpolation", interpolation),
                             named<Border>(kBorderNames, "border", border)};
  const Borrowed input(images, Borrowed::kPacked), image_from_output(matrices, Borrowed::kPacked);
  const Borrowed result(out, Borrowed::kWritable);
  with_type(type, [&]<typename T>(T) {
    warp_images<T>(values<T>(input), {count, {image_size[0], image_size[1]}, channels}, values<Mat3>(image_from_output),
                   {size[0], size[1]}, sampling, static_cast<T>(fill), values<T>(result));
  });
}

// `frames` holds `count` packed frames of the output's one camera, and `posed` a Geometry for each pose.
void warp_frame_arrays(const Rig& rig, const std::string& name, nb::handle frames, size_t count, const nb::list& posed,
                       const std::string& backend, nb::handle out) {
  const RigOutput& output = rig.outputs[rig.output_index(name)];
  const RigCamera& camera = rig.cameras[output.cameras.front()];
  const FrameLayout whole = FrameLayout::packed(rig.sources[camera.source].size, rig.sources[camera.source].format);
  const Borrowed input(frames, Borrowed::kPacked), result(out, Borrowed::kWritable);
  if (input.bytes().size() != count * whole.end()) refuse("the frames have the wrong size");
  std::vector<FrameBuffer> buffers;
  for (size_t n = 0; n < count; ++n) buffers.push_back({input.bytes().subspan(n * whole.end(), whole.end())});
  std::vector<Map> maps;
  for (const nb::handle geometry : posed) maps.push_back(nb::cast<const Geometry&>(geometry).make());

  const nb::gil_scoped_release unlocked;
  warp_frames(*make_backend(backend, {.threads = rig.settings.threads}), buffers, whole.tile(camera.region), maps,
              output.format, result.bytes());
}

}  // namespace

void bind_batch(nb::module_& module) {
  nb::class_<Geometry>(module, "Geometry")
      .def(nb::init<const Rig&, const std::string&, const nb::dict&>())
      .def("map", &Geometry::map)
      .def("mask", &Geometry::mask)
      .def("to_camera", &Geometry::to_camera)
      .def("labels", &Geometry::labels);
  module.def("untile", &untile_array);
  module.def("warp_images", &warp_arrays);
  module.def("warp_frames", &warp_frame_arrays);
}

}  // namespace camwarp::python
