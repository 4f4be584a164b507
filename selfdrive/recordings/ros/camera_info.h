#pragma once

#include <string>
#include <string_view>

#include "selfdrive/recordings/ros/messages.h"
#include "selfdrive/rig/rig.h"

namespace camwarp::ros {

// Whether a rig can name it.
bool is_plain_topic(std::string_view topic);
// A rig or a ROS 1 bag may leave out the first slash.
std::string absolute_topic(std::string_view topic);
// The Image topic that a CompressedImage topic carries, and any other topic itself.
std::string_view without_transport(std::string_view topic);
// By ROS's convention: /front/image_raw and /front/image_raw/compressed have /front/camera_info.
std::string camera_info_topic(std::string_view image_topic);
// That one, unless the rig names another.
std::string info_topic_of(const RigSource& source, std::string_view image_topic);
// By convention too, /front/image_rect_color has had its distortion taken out.
bool is_rectified(std::string_view image_topic);

// The lens of pictures of `size`, after the message's region and binning. Pictures of another size but the same shape
// count as scaled. Throws InputError if the camera is uncalibrated, or the message cannot describe such pictures.
Lens lens_of(const CameraInfo& info, Size size, bool rectified);
// The message's R, which turns the camera's optical axes into the rectified picture's; no turn if it is no rotation.
Mat3 rectified_from_raw(const CameraInfo& info);

// How the message contradicts the camera's lens. Empty if it does not, or if either has no lens.
std::string disagreement(const CameraModel& camera, const CameraInfo& info, bool rectified);

}  // namespace camwarp::ros
