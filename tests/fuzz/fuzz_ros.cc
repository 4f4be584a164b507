// ROS messages, as the network or a bag gives them. The first byte picks the type, and ROS 1 or CDR.

#include <algorithm>

#include "selfdrive/recordings/ros/camera_info.h"
#include "selfdrive/recordings/ros/pictures.h"
#include "selfdrive/recordings/ros/survey.h"
#include "tests/fuzz/input.h"

namespace camwarp::ros {
namespace {

constexpr Size kSize = {4, 2};

void read_picture(const Serialized& message) {
  PictureReader reader({.camera = "front", .size = kSize}, "/front/image_raw");
  const Frame frame = reader.read(parse_picture(message));
  require(frame.layout.size == kSize && frame.layout.end() <= frame.buffer.bytes.size());
  touch(packed_bytes(frame, frame.layout.format));
}

// Whatever is heard, the rig is plain text. It may still be refused, for a lens that shows nothing.
void survey_beside_a_camera(const Serialized& message) {
  constexpr auto kImage = std::to_array<uint8_t>({0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0,   0,   0,   'f', 0,   0,
                                                  0, 2, 0, 0, 0, 4, 0, 0, 0, 6, 0, 0, 0, 'm', 'o', 'n', 'o', '8', 0,
                                                  0, 0, 4, 0, 0, 0, 8, 0, 0, 0, 1, 2, 3, 4,   5,   6,   7,   8});
  constexpr std::array kTopics = {"/rear/image_raw", "", "/front/camera_info", "/tf_static"};
  Survey survey;
  survey.hear("/front/image_raw", {.bytes = kImage});
  require(!survey.wants("/front/image_raw"));
  survey.hear(kTopics[static_cast<size_t>(message.type)], message);
  const std::string yaml = survey.rig("").yaml;
  require(std::ranges::all_of(yaml, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }));
  parse_rig({.name = "rig.yaml", .yaml = yaml});
}

template <typename Body>
void refusable(const Body& body) {
  try {
    body();
  } catch (const InputError&) {
    return;
  }
}

void fuzz(const Serialized& message) {
  graph_id_bytes(message.bytes);
  if (is_picture(message.type)) refusable([&] { read_picture(message); });
  if (message.type == Type::kCameraInfo) {
    refusable([&] { disagreement({.size = kSize, .lens = Lens()}, parse_camera_info(message), false); });
  }
  // A survey decodes a picture at whatever size it claims, which is the image fuzzer's ground.
  if (message.type != Type::kCompressedImage) refusable([&] { survey_beside_a_camera(message); });
}

}  // namespace
}  // namespace camwarp::ros

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace camwarp::ros;
  if (size > 0) fuzz({static_cast<Type>(data[0] % 4), (data[0] & 4) != 0, {data + 1, size - 1}});
  return 0;
}
