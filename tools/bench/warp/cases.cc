#include "tools/bench/warp/cases.h"

#include <cstring>
#include <numeric>

#include "transforms/sampling.h"

namespace camwarp::bench {
namespace {

constexpr size_t kLineBytes = 64, kPageBytes = 4096;
constexpr Vec3 kDrivingRpy = {0.003, 0.04, -0.02};

Vec2 middle(Size size) { return {(size.width - 1) / 2.0, (size.height - 1) / 2.0}; }

CameraModel fisheye(Size size, double focal_px, const Pose& pose = {}) {
  return {size, Lens{LensModel::kFisheye, {focal_px, focal_px}, middle(size), 0, {-0.03, 0.004}}, pose};
}

void add_output(Case& work, std::vector<CameraModel> cameras, const View& view, const TensorFormat& format) {
  Output output{std::move(cameras), view, format, {}, work.outputs.empty() ? 0 : work.frames()};
  make_map(output.cameras, view, {}, format, output.map);
  work.outputs.push_back(std::move(output));
}

void add_undistorted(Case& work, Size size) {
  const double focal_px = 0.33 * size.width;
  add_output(work, {fisheye(work.layout.size, 0.33 * work.layout.size.width)},
             {.type = ViewType::kPinhole, .focal_px = {focal_px, focal_px}, .center_px = middle(size)},
             {.size = size, .layout = Layout::kNv12});
}

// Runs of neighbouring cache lines, as (first, count), of one camera's frame.
std::vector<std::pair<uint32_t, uint32_t>> needed_lines(const Output& output, const FrameLayout& layout,
                                                        size_t camera) {
  std::vector<bool> needed(layout.end() / kLineBytes + 2);
  for (int channel_index = 0; channel_index < 3; ++channel_index) {
    const GridMap& grid = channel_index == 0 ? output.map.luma : output.map.chroma;
    const ChannelLayout channel(layout, channel_index);
    for (size_t i = 0; i < grid.camera.size(); ++i) {
      if (grid.camera[i] != camera) continue;
      // A tap whose weight is 0 is not needed.
      for (const int y : {grid.y32[i] >> 5, (grid.y32[i] + 31) >> 5}) {
        for (const int x : {grid.x32[i] >> 5, (grid.x32[i] + 31) >> 5}) {
          needed[channel.offset_of(std::clamp(x, 0, channel.size.width - 1),
                                   std::clamp(y, 0, channel.size.height - 1)) /
                 kLineBytes] = true;
        }
      }
    }
  }
  std::vector<std::pair<uint32_t, uint32_t>> runs;
  for (uint32_t line = 0; line < needed.size(); ++line) {
    if (needed[line] && (line == 0 || !needed[line - 1])) runs.emplace_back(line, 0);
    if (needed[line]) ++runs.back().second;
  }
  return runs;
}

}  // namespace

size_t Case::frame_distance() const {
  const size_t unit = std::lcm(layout.planes[0].stride, kPageBytes);
  return (layout.end() + unit - 1) / unit * unit;
}

Case driving_case() {
  Case work{{{1928, 1208}, PixelFormat::kNv12, {{{0, 2048}, {2490368, 2048}}}}};
  for (const auto& [camera_focal, model_focal, horizon] : {Vec3{2648, 910, 47.6}, Vec3{567, 455, 151.8}}) {
    const Lens lens{.focal_px = {camera_focal, camera_focal}, .center_px = {964, 604}};
    add_output(work, {{work.layout.size, lens, Pose::from_openpilot_rpy(kDrivingRpy)}},
               {.type = ViewType::kPinhole, .focal_px = {model_focal, model_focal}, .center_px = {256, horizon}},
               {.size = {512, 256}});
  }
  return work;
}

Case detector_case() {
  Case work{FrameLayout::packed({1920, 1080})};
  add_output(work, {{work.layout.size}}, {.type = ViewType::kResize, .fit = Fit::kLetterbox},
             {.size = {640, 640},
              .layout = Layout::kRgbChw,
              .dtype = DType::kFloat32,
              .border_value = {114, 114, 114},
              .normalize = {255, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}});
  return work;
}

Case undistort_case() {
  Case work{FrameLayout::packed({1920, 1080})};
  add_undistorted(work, work.layout.size);
  return work;
}

Case surround_case() {
  Case work{FrameLayout::packed({960, 640})};
  std::vector<CameraModel> cameras;
  for (const Pose& pose :
       {Pose::from_rpy_deg({6, 11, 3}, {2.5, 0.2, 0.7}), Pose::from_rpy_deg({-2, 37, 177}, {-2, 0, 1}),
        Pose::from_rpy_deg({0, 49, 86}, {0.9, 1, 1}), Pose::from_rpy_deg({-3, 48, -92}, {0.8, -1, 1})}) {
    cameras.push_back(fisheye(work.layout.size, 310, pose));
    cameras.back().lens->max_angle_deg = 85;
  }
  const Size size{600, 800};
  add_output(work, cameras, {.type = ViewType::kGround, .center_px = middle(size), .metres_per_pixel = 0.02},
             {.size = size, .layout = Layout::kNv12});
  return work;
}

Case growth_case(int cameras, Size size) {
  Case work{FrameLayout::packed(size)};
  for (int camera = 0; camera < cameras; ++camera) add_undistorted(work, size.half());
  return work;
}

Mat3 chroma_matrix(const Mat3& camera_from_output) {
  const Mat3 luma_from_chroma = {2, 0, 0.5, 0, 2, 0.5, 0, 0, 1};
  return product(*inverted(luma_from_chroma), product(camera_from_output, luma_from_chroma));
}

Method camwarp_method(const Case& work, const std::string& backend, int threads, size_t& plan_bytes) {
  struct Planned {
    std::unique_ptr<Backend> backend;
    std::vector<std::unique_ptr<Plan>> plans;
  };
  const auto planned = std::make_shared<Planned>(Planned{make_backend(backend, {.threads = threads}), {}});
  for (const Output& output : work.outputs) {
    const std::vector layouts(output.cameras.size(), work.layout);
    plan_bytes += planned->plans.emplace_back(planned->backend->make_plan(output.map, layouts, output.format))->bytes();
  }
  return [&work, planned](std::span<const FrameBuffer> frames, Tensors& tensors) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      planned->plans[i]->start(frames.subspan(work.outputs[i].first_frame, work.outputs[i].cameras.size()),
                               tensors[i].bytes());
    }
    planned->backend->finish();
  };
}

Method new_pose_method(const Case& work) {
  return [&work, backend = std::shared_ptr(make_backend("cpu")), map = Map(), step = 0](
             std::span<const FrameBuffer> frames, Tensors& tensors) mutable {
    const double nudge_rad = 1e-5 * (step++ % 100);
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Output& output = work.outputs[i];
      CameraModel camera = output.cameras[0];
      camera.pose = Pose::from_openpilot_rpy({kDrivingRpy[0], kDrivingRpy[1] + nudge_rad, kDrivingRpy[2] - nudge_rad});
      make_map({&camera, 1}, output.view, {}, output.format, map);
      backend->make_plan(map, {&work.layout, 1}, output.format)->start(frames.subspan(i, 1), tensors[i].bytes());
    }
  };
}

Method floor_method(const Case& work) {
  std::vector<std::vector<std::pair<uint32_t, uint32_t>>> lines;
  for (const Output& output : work.outputs) {
    for (size_t camera = 0; camera < output.cameras.size(); ++camera)
      lines.push_back(needed_lines(output, work.layout, camera));
  }
  return [lines](std::span<const FrameBuffer> frames, Tensors& tensors) {
    uint8_t sum = 0;
    for (size_t frame = 0; frame < frames.size(); ++frame) {
      for (const auto& [first, count] : lines[frame]) {
        for (size_t line = first; line < first + count; ++line) sum += frames[frame].bytes[line * kLineBytes];
      }
    }
    for (Mapping& tensor : tensors) std::memset(tensor.data(), sum, tensor.size());
  };
}

}  // namespace camwarp::bench
