#include "selfdrive/recordings/ros/camera_info.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "common/json.h"
#include "selfdrive/rig/calibration_file.h"

namespace camwarp::ros {
namespace {

constexpr double kAgreementPx = 0.1;
constexpr int kGridSteps = 8;
constexpr size_t kMaxTopicLength = 240;

// As a calibration file, so that a message and a saved copy of it mean the same.
CalibratedCamera calibration_of(const CameraInfo& info, bool rectified) {
  const auto& p = info.p;
  const auto [x, y, height, width] = info.roi;
  const Json file = {
      {"width", info.width},
      {"height", info.height},
      {"distortion_model", rectified ? "none" : info.distortion_model},
      {"d", rectified ? std::vector<double>() : info.d},
      {"k", rectified ? Mat3{p[0], p[1], p[2], p[4], p[5], p[6], p[8], p[9], p[10]} : info.k},
      {"binning_x", info.binning[0]},
      {"binning_y", info.binning[1]},
      {"roi", {{"x_offset", x}, {"y_offset", y}, {"width", width}, {"height", height}}},
  };
  return read_calibration("CameraInfo", json_text(file), {});
}

// The furthest that the two lenses put one ray apart, over a grid on the picture.
double worst_distance_px(const Lens& ours, const Lens& theirs, Size size) {
  const LensProjector from(ours), to(theirs);
  double worst_px = 0;
  for (int row = 0; row <= kGridSteps; ++row) {
    for (int column = 0; column <= kGridSteps; ++column) {
      const Vec2 pixel = {(size.width - 1.0) * column / kGridSteps, (size.height - 1.0) * row / kGridSteps};
      const std::optional<Vec3> ray = from.unproject(pixel);
      if (const std::optional<Vec2> seen = ray ? to.project(*ray) : std::nullopt) {
        worst_px = std::max(worst_px, std::hypot((*seen)[0] - pixel[0], (*seen)[1] - pixel[1]));
      }
    }
  }
  return worst_px;
}

}  // namespace

bool is_plain_topic(std::string_view topic) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '/'; };
  return topic.size() > 1 && topic.size() <= kMaxTopicLength && topic[0] == '/' && std::ranges::all_of(topic, allowed);
}

std::string absolute_topic(std::string_view topic) {
  return fmt::format("{}{}", topic.starts_with('/') ? "" : "/", topic);
}

std::string_view without_transport(std::string_view topic) {
  constexpr std::string_view kSuffix = "/compressed";
  return topic.ends_with(kSuffix) ? topic.substr(0, topic.size() - kSuffix.size()) : topic;
}

std::string camera_info_topic(std::string_view image_topic) {
  const std::string_view topic = without_transport(image_topic);
  return fmt::format("{}/camera_info", topic.substr(0, topic.rfind('/')));
}

std::string info_topic_of(const RigSource& source, std::string_view image_topic) {
  const bool is_named = source.ros && !source.ros->camera_info.empty();
  return is_named ? absolute_topic(source.ros->camera_info) : camera_info_topic(image_topic);
}

bool is_rectified(std::string_view image_topic) {
  const std::string_view topic = without_transport(image_topic);
  const std::string words = fmt::format("_{}_", topic.substr(topic.rfind('/') + 1));
  return words.find("_rect_") != words.npos || words.find("_rectified_") != words.npos;
}

Lens lens_of(const CameraInfo& info, Size size, bool rectified) {
  if (info.k[0] == 0) refuse("its CameraInfo is that of an uncalibrated camera");
  CalibratedCamera camera = calibration_of(info, rectified);
  const Size calibrated = camera.size.value_or(size);
  if (calibrated == size) return camera.lens;
  const Vec2 factor = {1.0 * size.width / calibrated.width, 1.0 * size.height / calibrated.height};
  if (std::abs(calibrated.height * factor[0] - size.height) >= 1) {
    refuse("its CameraInfo is for {}x{} pictures, not {}x{}", calibrated.width, calibrated.height, size.width,
           size.height);
  }
  camera.scale_to(size, factor);
  return camera.lens;
}

Mat3 rectified_from_raw(const CameraInfo& info) { return Pose{info.r}.is_valid() ? info.r : kIdentity; }

std::string disagreement(const CameraModel& camera, const CameraInfo& info, bool rectified) {
  if (!camera.lens || info.k[0] == 0) return {};
  try {
    const Lens lens = lens_of(info, camera.size, rectified);
    const double worst_px = worst_distance_px(*camera.lens, lens, camera.size);
    if (worst_px <= kAgreementPx) return {};
    return fmt::format(
        "its CameraInfo disagrees with the rig's lens by up to {:.1f} px; it has focal [{}], center [{}]", worst_px,
        fmt::join(lens.focal_px, ", "), fmt::join(lens.center_px, ", "));
  } catch (const InputError& error) {
    return fmt::format("the rig's lens disagrees with ROS: {}", error.what());
  }
}

}  // namespace camwarp::ros
