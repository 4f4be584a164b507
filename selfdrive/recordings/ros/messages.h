#pragma once

// The ROS messages that camwarp reads, from the network or from a bag. Views point into the message's bytes.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/error.h"
#include "transforms/geometry/linear.h"

namespace camwarp::ros {

enum class Type : uint8_t { kImage, kCompressedImage, kCameraInfo, kTransforms };
inline constexpr std::array<std::string_view, 4> kTypeNames = {
    "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/CameraInfo", "tf2_msgs/msg/TFMessage"};

constexpr std::string_view name_of(Type type) { return kTypeNames[static_cast<size_t>(type)]; }
constexpr bool is_picture(Type type) { return type == Type::kImage || type == Type::kCompressedImage; }

inline constexpr std::string_view kStaticTransformsTopic = "/tf_static";

// A message as it was sent or stored.
struct Serialized {
  Type type = Type::kImage;
  bool is_ros1 = false;  // Otherwise CDR, with its four bytes of preamble.
  std::span<const uint8_t> bytes;
};

// One message is damaged or contradicts itself. The next may be whole.
class BadMessage : public InputError {
 public:
  using InputError::InputError;
};

struct Header {
  int64_t stamp_ns = 0;
  std::string_view frame_id;
};

// An Image or a CompressedImage.
struct Picture {
  Header header;
  bool is_compressed = false;
  std::string_view encoding;  // A CompressedImage's `format`.
  uint32_t width = 0;         // These three are 0 in a CompressedImage.
  uint32_t height = 0;
  uint32_t step = 0;
  std::span<const uint8_t> data;
};

struct CameraInfo {
  uint32_t width = 0;
  uint32_t height = 0;
  std::string distortion_model;
  std::vector<double> d;
  Mat3 k{};
  Mat3 r{};
  std::array<double, 12> p{};
  std::array<uint32_t, 2> binning{};  // x, y
  std::array<uint32_t, 4> roi{};      // x, y, height, width

  bool operator==(const CameraInfo&) const = default;
};

// Takes points of the child frame to the parent's.
struct Transform {
  std::string parent;
  std::string child;
  Vec3 translation_m{};
  std::array<double, 4> rotation_xyzw{};
};

// Each throws BadMessage, and returns no number that is not finite. The first two allocate nothing.
Header parse_header(const Serialized& message);
Picture parse_picture(const Serialized& message);
CameraInfo parse_camera_info(const Serialized& message);
std::vector<Transform> parse_transforms(const Serialized& message);

// How long the ids in a ParticipantEntitiesInfo are, 16 or 24 bytes, if it shows.
std::optional<size_t> graph_id_bytes(std::span<const uint8_t> message);

}  // namespace camwarp::ros
