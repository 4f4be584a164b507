#include "selfdrive/recordings/ros/survey.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <utility>

#include "common/text.h"
#include "selfdrive/recordings/ros/camera_info.h"
#include "selfdrive/recordings/ros/pictures.h"

namespace camwarp::ros {
namespace {

constexpr size_t kMaxTopics = 1024;
constexpr size_t kMaxNameLength = 48;

// /sensing/front/image_raw/compressed is sensing_front.
std::string name_from(std::string_view topic) {
  std::string_view path = without_transport(topic);
  if (const size_t last = path.rfind('/'); last != path.npos && path.substr(last).starts_with("/image")) {
    path = path.substr(0, last);
  }
  if (path.size() < 2) return "camera";
  std::string name(path.substr(std::max<size_t>(1, path.size() - std::min(path.size(), kMaxNameLength))));
  std::ranges::replace(name, '/', '_');
  return name;
}

// To a nanometre or a nanodegree, which hides the dust of the arithmetic.
std::string rounded(const Vec3& values) {
  Vec3 result = values;
  for (double& value : result) value = std::round(value * 1e9) / 1e9 + 0.0;
  return fmt::format("[{}]", fmt::join(result, ", "));
}

std::string focal_and_center(const Lens& lens) {
  return fmt::format("focal: [{}], center: [{}]", fmt::join(lens.focal_px, ", "), fmt::join(lens.center_px, ", "));
}

// For a comment: YAML ends a line at more than ASCII's control characters, and takes only valid UTF-8.
std::string ascii(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

}  // namespace

class Survey::Writer {
 public:
  Writer(const Survey& survey, std::string vehicle_frame) : survey_(survey), vehicle_frame_(std::move(vehicle_frame)) {
    for (const auto& [topic, trouble] : survey.troubles_) warn(topic, "{}", trouble);
  }

  void add(const std::string& topic, const Camera& camera) {
    if (names_.size() == kMaxCameras) return warn(topic, "left out, since a rig has {} cameras at most", kMaxCameras);
    std::string name = name_from(topic);
    for (int twin = 2; !names_.insert(name).second; ++twin) name = fmt::format("{}_{}", name_from(topic), twin);
    const auto [width, height] = camera.layout.size;
    cameras_ += fmt::format("  \"{}\":\n    ros: {{topic: {}}}\n    size: [{}, {}]\n    format: {}\n", name, topic,
                            width, height, name_of(camera.layout.format));
    if (info_of(camera.layout.format).model == ColorModel::kYuv) {
      cameras_ += "    color: {matrix: bt601, range: limited}  # ROS does not say; check it with the camera's maker.\n";
    }
    const std::string view = add_lens(topic, camera.layout.size);
    add_pose(topic, camera.frame_id);
    outputs_ +=
        fmt::format("  \"{0}_image\":\n    camera: \"{0}\"\n    size: [{1}, {2}]\n    view: {{{3}}}\n    layout: {4}\n",
                    name, width, height, view, camera.layout.format == PixelFormat::kMono ? "y" : "rgb_hwc");
  }

  StartingRig finish() {
    if (names_.empty()) {
      refuse("there is no Image or CompressedImage that camwarp reads{}{}", warnings_.empty() ? "" : ". ",
             fmt::join(warnings_, ". "));
    }
    std::string yaml =
        "# A rig to start from: each output is its camera's whole picture, rectified if it has a lens.\n";
    if (has_poses_) yaml += fmt::format("# Poses are in the frame {}.\n", ascii(vehicle_frame_));
    for (const std::string& warning : warnings_) yaml += fmt::format("# {}\n", warning);
    return {fmt::format("{}cameras:\n{}outputs:\n{}", yaml, cameras_, outputs_), warnings_};
  }

 private:
  template <typename... Args>
  void warn(const std::string& topic, fmt::format_string<Args...> message, Args&&... args) {
    warnings_.push_back(ascii(fmt::format("{}: {}", topic, fmt::format(message, std::forward<Args>(args)...))));
  }

  const CameraInfo* info_for(const std::string& topic) const {
    const auto found = survey_.infos_.find(camera_info_topic(topic));
    return found == survey_.infos_.end() ? nullptr : &found->second;
  }

  // Returns the keys of the view that goes with it.
  std::string add_lens(const std::string& topic, Size size) {
    const CameraInfo* info = info_for(topic);
    try {
      if (info == nullptr) refuse("nothing came on {}", camera_info_topic(topic));
      const Lens lens = lens_of(*info, size, is_rectified(topic));
      // Some drivers leave P empty.
      const Lens ideal = info->p[0] == 0 ? lens : lens_of(*info, size, true);
      cameras_ += fmt::format("    lens: {{model: {}, {}", name_of(lens.model), focal_and_center(lens));
      if (lens.skew_px != 0) cameras_ += fmt::format(", skew: {}", lens.skew_px);
      if (lens.model != LensModel::kPinhole) cameras_ += fmt::format(", coefficients: [{}]", fmt::join(info->d, ", "));
      cameras_ += "}\n";
      if (info->binning[0] <= 1 && info->roi[3] == 0 && std::cmp_not_equal(info->width, size.width)) {
        warn(topic, "its CameraInfo is for {}x{}, and the pictures are taken to be that scaled", info->width,
             info->height);
      }
      std::string view = fmt::format("type: pinhole, frame: camera, {}", focal_and_center(ideal));
      if (const Mat3 turn = rectified_from_raw(*info); turn != kIdentity && !is_rectified(topic)) {
        const Mat3 body_from_raw = transposed(Pose().optical_from_vehicle());
        view += ", rpy_deg: " + rounded(Pose::from_optical(product(body_from_raw, transposed(turn))).rpy_deg());
      }
      return view;
    } catch (const InputError& error) {
      warn(topic, "no lens: {}", error.what());
      return "type: resize";
    }
  }

  void add_pose(const std::string& topic, const std::string& frame_id) {
    const FrameTree& frames = survey_.frames_;
    if (vehicle_frame_.empty() && frames.root_of(frame_id) != frame_id) vehicle_frame_ = frames.root_of(frame_id);
    const std::optional<Placement> place =
        frames.knows(frame_id) ? frames.find(vehicle_frame_, frame_id) : std::nullopt;
    if (!place)
      return warn(topic, "no pose: {} does not join its frame \"{}\" to the vehicle's", kStaticTransformsTopic,
                  frame_id);
    Mat3 vehicle_from_optical = place->rotation;
    // Many drivers stamp the camera's link, whose z is up, in place of its optical frame, whose z is forward.
    if (frame_id.find("optical") == frame_id.npos && vehicle_from_optical[8] > std::numbers::sqrt2 / 2) {
      vehicle_from_optical = transposed(Pose{place->rotation}.optical_from_vehicle());
      warn(topic, "its frame \"{}\" has z up, and is taken to look along x; check the pose", frame_id);
    }
    if (const CameraInfo* info = info_for(topic)) {
      if (is_rectified(topic))
        vehicle_from_optical = product(vehicle_from_optical, transposed(rectified_from_raw(*info)));
      if (info->p[3] != 0)
        warn(topic, "it is a stereo pair's second camera; check that \"{}\" is its own frame", frame_id);
    }
    cameras_ += fmt::format("    pose: {{rpy_deg: {}, position_m: {}}}\n",
                            rounded(Pose::from_optical(vehicle_from_optical).rpy_deg()), rounded(place->translation_m));
    has_poses_ = true;
  }

  const Survey& survey_;
  std::string vehicle_frame_;
  bool has_poses_ = false;
  std::set<std::string> names_;
  std::string cameras_;
  std::string outputs_;
  std::vector<std::string> warnings_;
};

void Survey::expect(const std::string& topic, Type type) {
  if (is_picture(type) && wants(topic) && troubles_.size() < kMaxTopics) {
    troubles_.try_emplace(topic, "left out, since no picture came");
  }
}

void Survey::hear(const std::string& topic, const Serialized& message) {
  if (!wants(topic) || cameras_.size() + infos_.size() + troubles_.size() > 2 * kMaxTopics) return;
  try {
    if (!is_plain_topic(topic)) refuse("a rig cannot name this topic");
    if (message.type == Type::kTransforms) {
      if (topic != kStaticTransformsTopic) return;
      for (const Transform& transform : parse_transforms(message)) frames_.add(transform);
      return;
    }
    if (message.type == Type::kCameraInfo) {
      infos_[topic] = parse_camera_info(message);
    } else {
      const Picture picture = parse_picture(message);
      cameras_.emplace(topic, Camera{describe(picture), std::string(picture.header.frame_id)});
    }
    troubles_.erase(topic);
  } catch (const InputError& error) {
    troubles_[topic] = fmt::format("left out: {}", error.what());
  }
}

StartingRig Survey::rig(const std::string& vehicle_frame) const {
  if (!vehicle_frame.empty() && !frames_.knows(vehicle_frame)) {
    refuse("{} has no frame \"{}\"", kStaticTransformsTopic, printable(vehicle_frame));
  }
  // base_footprint lies on the ground, as a rig's origin does.
  std::string frame = vehicle_frame;
  for (const char* usual : {"base_footprint", "base_link"}) {
    const auto joins = [&](const auto& entry) { return frames_.find(usual, entry.second.frame_id).has_value(); };
    if (frame.empty() && std::ranges::any_of(cameras_, joins)) frame = usual;
  }
  Writer writer(*this, frame);
  for (const auto& [topic, camera] : cameras_) {
    const std::string raw_topic(without_transport(topic));
    if (raw_topic == topic || !cameras_.contains(raw_topic)) writer.add(topic, camera);
  }
  return writer.finish();
}

}  // namespace camwarp::ros
