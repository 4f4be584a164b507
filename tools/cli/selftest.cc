#include <sys/utsname.h>

#include <thread>

#include "common/error.h"
#include "common/flags.h"
#include "selfdrive/pipeline/open_backend.h"
#include "tools/cli/command.h"
#include "transforms/backend_check.h"

namespace camwarp {
namespace {

// Between them these outputs take every path of every backend.
constexpr const char* kOwnRig = R"(
cameras:
  road: {size: [1928, 1208], lens: {model: pinhole, focal: 2648}, pose: {rpy_deg: [0.2, 2, -1]}}
  front:
    size: [640, 480]
    lens: {model: fisheye, focal: 200, coefficients: [-0.03, 0, 0, 0]}
    pose: {rpy_deg: [0, 30, 0], position_m: [2, 0, 1]}
  left:
    size: [640, 480]
    lens: {model: fisheye, focal: 200, coefficients: [-0.03, 0, 0, 0]}
    pose: {rpy_deg: [0, 45, 90], position_m: [0, 1, 1]}
  packed: {size: [640, 480], format: uyvy, lens: {model: fisheye, focal: 200, coefficients: [-0.03, 0, 0, 0]}}
  photo: {size: [500, 375], format: rgb, lens: {model: pinhole, focal: 400}, pose: {rpy_deg: [3, 2, 20]}}
  screen: {size: [320, 200], format: bgra}
  grey: {size: [320, 200], format: mono}
outputs:
  driving: {camera: road, size: [512, 256], view: {type: pinhole, focal: 910, center: [256, 47.6]}, layout: yuv6}
  detector:
    {camera: road, size: [160, 160], view: {type: resize, fit: letterbox}, layout: rgb_chw, dtype: float32,
     normalize: {divisor: 255, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}}
  thumbnail: {camera: front, size: [203, 150], view: {type: resize, fit: crop}, interpolation: area, layout: bgr_hwc}
  tiled:
    {camera: left, size: [128, 64], view: {type: matrix, camera_from_output: [7, 1, -90, -1, 7, -20]}, border: wrap,
     layout: i420, dtype: float16}
  ground:
    {cameras: [front, left], size: [200, 200], view: {type: ground, metres_per_pixel: 0.05}, blend: feather,
     layout: nv12}
  undistorted: {camera: packed, size: [200, 120], view: {type: pinhole, focal: 90}, layout: rgb_hwc}
  panorama: {cameras: [packed, photo], size: [160, 80], view: {type: equirect}, blend: feather, layout: i420}
  classifier:
    {camera: photo, size: [224, 224], view: {type: resize, fit: crop}, interpolation: pillow_bicubic, layout: rgb_chw,
     dtype: float32, normalize: {divisor: 255}}
  enlarged: {camera: grey, size: [400, 120], view: {type: resize}, interpolation: pillow_bilinear, layout: y}
  letterbox:
    {camera: packed, size: [160, 160], view: {type: resize, fit: letterbox}, interpolation: opencv_linear, layout: bgr_chw}
  shrunk: {camera: screen, size: [120, 76], view: {type: resize}, layout: nv12}
)";

int selftest(int argc, char** argv) {
  std::string config;
  Flags flags("camwarp selftest", "Checks every backend of this machine against the reference, and times it.");
  flags.add("--config", "RIG", &config, "Run this rig's outputs instead of the built-in ones");
  if (!flags.parse(argc, argv)) return 0;
  const Rig rig = config.empty() ? parse_rig({"the built-in rig", kOwnRig}) : load_rig(config);

  utsname system{};
  ::uname(&system);
  fmt::print("camwarp {} on {} {} {}, {} cores, built by {}\n", CAMWARP_VERSION, system.sysname, system.release,
             system.machine, std::thread::hardware_concurrency(), __VERSION__);
  fmt::print("The {} outputs of {}, on noise, with warm caches:\n\n", rig.outputs.size(), rig.text.name);
  std::fflush(stdout);

  bool failed = false, has_opencl = false;
  const BackendOptions options = {.threads = rig.settings.threads, .timeout_ms = kDeviceTimeoutMs};
  for (const BackendReport& report : rank_backends(warp_jobs(rig), options)) {
    const std::string verdict =
        report.failure.empty() ? fmt::format("same bytes {:8.0f} us", report.warp_us) : "FAILED: " + report.failure;
    fmt::print("{:<14}{}  {}\n", report.name, verdict, report.description);
    failed |= !report.failure.empty();
    has_opencl |= report.name.starts_with("opencl");
  }
  if (!has_opencl) fmt::print("No OpenCL device was found.\n");
  return failed ? 1 : 0;
}

const Command kSelftest("selftest", "Check and time every backend on this machine", selftest);

}  // namespace
}  // namespace camwarp
