#include "selfdrive/bridges/ros/picture_output.h"

#include <Eigen/Geometry>
#include <algorithm>
#include <cctype>
#include <cmath>

#include "common/clock.h"
#include "selfdrive/pipeline/types.h"

namespace camwarp::ros {
namespace {

constexpr double kDust = 1e-9;

using RowMajor3 = Eigen::Matrix<double, 3, 3, Eigen::RowMajor>;
using RowMajor4 = Eigen::Matrix<double, 4, 4, Eigen::RowMajor>;

struct Geometry {
  CameraInfo info;                                     // Uncalibrated where ROS cannot describe the view.
  std::optional<Eigen::Isometry3d> vehicle_from_view;  // Of its optical axes.
};

// False for a lens that ROS has no name for.
bool set_distortion(CameraInfo& info, const Lens& lens) {
  const auto ends_at = [&](size_t count) {
    return std::all_of(lens.coefficients.begin() + count, lens.coefficients.end(),
                       [](double term) { return term == 0; });
  };
  const bool is_fisheye = lens.model == LensModel::kFisheye;
  const size_t count = is_fisheye ? 4 : ends_at(5) ? 5 : 8;
  if ((!is_fisheye && lens.model != LensModel::kRadtan) || !ends_at(count)) return false;
  info.distortion_model = is_fisheye ? "equidistant" : count == 5 ? "plumb_bob" : "rational_polynomial";
  info.d.assign(lens.coefficients.begin(), lens.coefficients.begin() + count);
  return true;
}

Geometry geometry_of(std::vector<CameraModel> cameras, const RigOutput& output) {
  const Size size = output.format.size;
  const CameraInfo uncalibrated{.width = static_cast<uint32_t>(size.width),
                                .height = static_cast<uint32_t>(size.height)};
  CameraInfo info = uncalibrated;
  info.distortion_model = "plumb_bob";
  info.d.resize(5);
  if (!has_matrices(cameras, output.view)) {
    // A resize keeps the lens's distortion, and moves only its matrix.
    std::optional<Lens>& lens = cameras.front().lens;
    if (output.view.type != ViewType::kResize || !lens || !set_distortion(info, *lens)) return {uncalibrated};
    lens = Lens{.focal_px = lens->focal_px, .center_px = lens->center_px, .skew_px = lens->skew_px};
  }
  const ViewMatrices matrices = view_matrices(cameras, output.view, size);
  const Mat3& k = matrices.intrinsics;
  if (k[0] == 0 || std::abs(k[3]) > kDust) return {uncalibrated};  // ROS reads no turn of the picture from K.
  info.k = k;
  info.r = kIdentity;
  info.p = {k[0], k[1], k[2], 0, k[3], k[4], k[5], 0, k[6], k[7], k[8], 0};
  return {info, Eigen::Isometry3d(Eigen::Map<const RowMajor4>(matrices.vehicle_from_camera.data()))};
}

Eigen::Isometry3d optical_from_vehicle(const Pose& pose) {
  Eigen::Isometry3d turn = Eigen::Isometry3d::Identity();
  turn.linear() = RowMajor3(pose.optical_from_vehicle().data());
  return turn * Eigen::Translation3d(-Eigen::Vector3d(pose.position_m.data()));
}

Transform transform_of(const std::string& parent, const std::string& child,
                       const Eigen::Isometry3d& parent_from_child) {
  const Eigen::Vector3d origin = parent_from_child.translation();
  const Eigen::Quaterniond turn = Eigen::Quaterniond(Eigen::Matrix3d(parent_from_child.linear())).normalized();
  return {parent, child, {origin.x(), origin.y(), origin.z()}, {turn.x(), turn.y(), turn.z(), turn.w()}};
}

int64_t ros_time_of(int64_t time_ns, clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return dds_time() - (now.tv_sec * kNsPerSecond + now.tv_nsec - time_ns);
}

// A ROS camera's stamp comes back as it was. The others go on the wall clock, which ROS keeps.
int64_t stamp_ns_of(const Rig& rig, const TensorInfo& info) {
  const auto frame = std::ranges::max_element(info.sources, {}, &TensorSource::history);
  const int camera = frame == info.sources.end() ? -1 : rig.find_camera(frame->camera);
  if (camera < 0) return ros_time_of(info.publish_ns, CLOCK_BOOTTIME);
  const RigSource& source = rig.sources[rig.cameras[camera].source];
  if (source.ros || source.clock == CaptureClock::kRealtime || source.clock == CaptureClock::kSimulated) {
    return frame->capture_ns;
  }
  if (source.clock == CaptureClock::kOwn) return ros_time_of(frame->publish_ns, CLOCK_BOOTTIME);
  return ros_time_of(frame->capture_ns, source.clock == CaptureClock::kMonotonic ? CLOCK_MONOTONIC : CLOCK_BOOTTIME);
}

std::vector<Pose> poses_of(const Rig& rig, const TensorInfo& info) {
  std::vector<Pose> poses = rig.poses();
  for (const Calibration& calibration : info.calibrations) {
    const int camera = rig.find_camera(calibration.camera);
    if (camera >= 0) poses[camera] = pose_of(rig.cameras[camera], calibration);
  }
  return poses;
}

}  // namespace

std::string topic_word(std::string_view output) {
  std::string word(output);
  std::ranges::replace_if(word, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return std::isalpha(static_cast<unsigned char>(word[0])) != 0 ? word : "output_" + word;
}

PictureOutput::PictureOutput(const Node& node, const Bus& bus, const std::string& output,
                             const std::deque<CameraInput>& inputs, std::string vehicle_frame)
    : name_(output),
      own_frame_(fmt::format("{}_{}_optical", node.name(), topic_word(output))),
      inputs_(inputs),
      vehicle_frame_(std::move(vehicle_frame)),
      subscriber_(bus, output),
      images_(node.publisher(), fmt::format("/{}/{}/image", node.name(), topic_word(output)), name_of(Type::kImage)),
      infos_(node.publisher(), fmt::format("/{}/{}/camera_info", node.name(), topic_word(output)),
             name_of(Type::kCameraInfo)),
      transforms_(node.publisher(), kStaticTransformsTopic, name_of(Type::kTransforms), true) {}

void PictureOutput::follow(uint64_t run_id, std::shared_ptr<const Rig> rig) {
  const std::lock_guard lock(mutex_);
  run_id_ = run_id;
  rig_ = std::move(rig);
}

void PictureOutput::relay(Timeout timeout) {
  if (!subscriber_.receive(tensor_, timeout)) return;
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Rig> rig = tensor_.info.run_id == run_id_ ? rig_ : nullptr;
  lock.unlock();
  const int index = rig ? rig->find_output(name_) : -1;
  if (index < 0 || !(images_.has_readers() || infos_.has_readers())) return;
  const RigOutput& output = rig->outputs[index];
  if (tensor_.info.byte_count() != output.tensor_bytes()) return;

  const std::vector<CameraModel> cameras = output_cameras(*rig, output, poses_of(*rig, tensor_.info));
  const Geometry geometry = geometry_of(cameras, output);
  const std::string camera_frame = frame_of_camera(*rig, output);
  Header header{stamp_ns_of(*rig, tensor_.info), own_frame_};
  if (geometry.vehicle_from_view) {
    const Eigen::Isometry3d parent_from_view =
        camera_frame.empty() ? *geometry.vehicle_from_view
                             : optical_from_vehicle(cameras.front().pose) * *geometry.vehicle_from_view;
    const std::string& parent = camera_frame.empty() ? vehicle_frame_ : camera_frame;
    if (!camera_frame.empty() && parent_from_view.matrix().isIdentity(kDust)) {
      header.frame_id = camera_frame;
    } else if (auto message = transform_message(0, transform_of(parent, own_frame_, parent_from_view));
               message != last_transform_) {
      last_transform_ = message;
      transforms_.write(std::move(message));
    }
  } else if (!camera_frame.empty() && output.view.type == ViewType::kResize) {
    header.frame_id = camera_frame;
  }
  infos_.write(camera_info_message(header, geometry.info));
  if (images_.has_readers()) send_picture(header, output);
}

// What is no plain picture, such as floats or planes, goes as the RGB that it shows.
void PictureOutput::send_picture(const Header& header, const RigOutput& output) {
  const TensorFormat& format = output.format;
  const int entries = std::max(1, static_cast<int>(output.history.size()));
  const bool is_plain =
      format.dtype == DType::kUint8 && entries == 1 && (is_channels_last(format.layout) || format.layout == Layout::kY);
  const bool is_grey = is_plain && format.layout == Layout::kY;
  const auto width = static_cast<uint32_t>(format.size.width);
  Picture image{.header = header,
                .encoding = is_grey                             ? "mono8"
                            : is_plain && is_bgr(format.layout) ? "bgr8"
                                                                : "rgb8",
                .width = width,
                .height = static_cast<uint32_t>(format.size.height),
                .step = is_grey ? width : 3 * width};
  std::vector<uint8_t> message;
  const auto serialize = [&](std::span<const uint8_t> tensor) {
    const std::vector<uint8_t> rgb =
        is_plain ? std::vector<uint8_t>() : decode_to_rgb(format, tensor, entries - 1, entries);
    image.data = is_plain ? tensor.first(format.frame_bytes()) : rgb;
    message = image_message(image);
  };
  if (tensor_.read(serialize)) images_.write(std::move(message));
}

std::string PictureOutput::frame_of_camera(const Rig& rig, const RigOutput& output) const {
  const RigSource& source = rig.sources[rig.cameras[output.cameras.front()].source];
  if (output.cameras.size() > 1 || source.cameras.size() > 1) return {};
  const auto input = std::ranges::find(inputs_, source.name, &CameraInput::name);
  return input == inputs_.end() ? "" : input->frame();
}

}  // namespace camwarp::ros
