#include "tests/transforms/named_cases.h"

#include <utility>

#include "common/error.h"

namespace camwarp {
namespace {

constexpr Size kFullHd = {1920, 1080};

Vec2 middle(Size size) { return {(size.width - 1) / 2.0, (size.height - 1) / 2.0}; }

CameraModel fisheye(Size size, double focal_px, const Pose& pose = {}) {
  return {size, Lens{LensModel::kFisheye, {focal_px, focal_px}, middle(size), 0, {-0.03, 0.004}}, pose};
}

void add_output(NamedCase& work, std::vector<CameraModel> cameras, const View& view, const TensorFormat& format,
                const Sampling& sampling = {}) {
  work.outputs.push_back({std::move(cameras), view, sampling, format, work.outputs.empty() ? 0 : work.frames()});
}

NamedCase driving() {
  NamedCase work{"driving", {{1928, 1208}, PixelFormat::kNv12, {{{0, 2048}, {2490368, 2048}}}}};
  for (const auto& [camera_focal, model_focal, horizon] : {Vec3{2648, 910, 47.6}, Vec3{567, 455, 151.8}}) {
    const Lens lens{.focal_px = {camera_focal, camera_focal}, .center_px = {964, 604}};
    add_output(work, {{work.layout.size, lens, driving_pose()}},
               {.type = ViewType::kPinhole, .focal_px = {model_focal, model_focal}, .center_px = {256, horizon}},
               {.size = {512, 256}});
  }
  return work;
}

NamedCase detector(std::string name, PixelFormat format) {
  NamedCase work{std::move(name), FrameLayout::packed(kFullHd, format)};
  add_output(work, {{kFullHd}}, {.type = ViewType::kResize, .fit = Fit::kLetterbox},
             {.size = {640, 640},
              .layout = Layout::kRgbChw,
              .dtype = DType::kFloat32,
              .border_value = {114, 114, 114},
              .normalize = {255, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}});
  return work;
}

NamedCase undistorted(std::string name, int cameras, Size from, Size to) {
  NamedCase work{std::move(name), FrameLayout::packed(from)};
  const double focal_px = 0.33 * to.width;
  for (int camera = 0; camera < cameras; ++camera) {
    add_output(work, {fisheye(from, 0.33 * from.width)},
               {.type = ViewType::kPinhole, .focal_px = {focal_px, focal_px}, .center_px = middle(to)},
               {.size = to, .layout = Layout::kNv12});
  }
  return work;
}

NamedCase surround() {
  NamedCase work{"surround", FrameLayout::packed({960, 640})};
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

NamedCase resized(std::string name, Size from, PixelFormat format, Size to, Interpolation interpolation) {
  NamedCase work{std::move(name), FrameLayout::packed(from, format)};
  add_output(work, {{from}}, {.type = ViewType::kResize, .fit = Fit::kStretch},
             {.size = to, .layout = Layout::kRgbHwc, .border_value = {0, 0, 0}}, {interpolation});
  return work;
}

}  // namespace

void NamedCase::make_reads_of(const NamedOutput& output, Reads& reads) const {
  make_reads(output.cameras, std::vector(output.cameras.size(), layout.format), output.view, output.sampling,
             output.format, reads);
}

std::vector<NamedCase> named_cases() {
  return {driving(),
          detector("detector", PixelFormat::kNv12),
          undistorted("undistort", 1, kFullHd, kFullHd),
          surround(),
          resized("area_4k", {3840, 2160}, PixelFormat::kNv12, {640, 360}, Interpolation::kArea),
          resized("area_1080p", kFullHd, PixelFormat::kNv12, {704, 396}, Interpolation::kArea),
          resized("opencv_linear", {1600, 900}, PixelFormat::kRgb, {704, 396}, Interpolation::kOpenCvLinear),
          resized("pillow_bilinear", {1600, 900}, PixelFormat::kRgb, {704, 396}, Interpolation::kPillowBilinear),
          resized("pillow_bicubic", {1600, 900}, PixelFormat::kRgb, {704, 396}, Interpolation::kPillowBicubic),
          detector("detector_uyvy", PixelFormat::kUyvy)};
}

NamedCase named_case(std::string_view name) {
  for (NamedCase& work : named_cases()) {
    if (work.name == name) return std::move(work);
  }
  refuse("there is no case \"{}\"", name);
}

Pose driving_pose(int step) {
  const double nudge_rad = 1e-5 * (step % 100);
  return Pose::from_openpilot_rpy({0.003, 0.04 + nudge_rad, -0.02 - nudge_rad});
}

NamedCase growth_case(int cameras, Size size) {
  return undistorted(fmt::format("growth/{}x{}p", cameras, size.height), cameras, size, size.half());
}

}  // namespace camwarp
