#include <algorithm>
#include <cctype>

#include "selfdrive/rig/sections.h"

namespace camwarp {
namespace {

V4l2Source read_v4l2(const Node& node) {
  if (!node.is_map()) return {node.text()};
  node.allow_keys({"device", "rate_hz"});
  V4l2Source source = {node.at("device").text()};
  if (const auto rate = node.find("rate_hz")) source.rate_hz = rate->positive();
  return source;
}

std::string read_topic(const Node& node) {
  const std::string& topic = node.text();
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '/'; };
  if (topic.empty() || topic.size() > 240 || !std::ranges::all_of(topic, is_allowed)) {
    node.fail("a topic is up to 240 letters, digits, _ and /, as in /front/image_raw");
  }
  return topic;
}

RosSource read_ros(const Node& node) {
  if (!node.is_map()) return {read_topic(node)};
  node.allow_keys({"topic", "camera_info"});
  RosSource source = {read_topic(node.at("topic"))};
  if (const auto info = node.find("camera_info")) source.camera_info = read_topic(*info);
  return source;
}

VideoKeys read_video(const Node& node) {
  constexpr std::array<std::string_view, 2> kOrientations = {"upright", "stored"}, kPixels = {"square", "stored"};
  constexpr std::array<std::string_view, 3> kStarts = {"auto", "stamped", "zero"};
  node.allow_keys({"orientation", "pixels", "track", "bits", "deinterlace", "start"});
  VideoKeys keys;
  if (const auto value = node.find("orientation"))
    keys.keep_orientation = kOrientations[value->choice(kOrientations)] == "stored";
  if (const auto value = node.find("pixels")) keys.keep_pixel_shape = kPixels[value->choice(kPixels)] == "stored";
  if (const auto value = node.find("track")) keys.track = value->integer(0, 63);
  if (const auto value = node.find("bits")) keys.bits = value->integer(8, 16);
  if (const auto value = node.find("deinterlace")) keys.deinterlace = value->boolean();
  if (const auto value = node.find("start")) keys.start = value->choice<VideoKeys::Start>(kStarts);
  return keys;
}

VisionIpcSource read_visionipc(const Node& node) {
  if (!node.is_map()) return {node.choice<VisionStream>(kVisionStreamNames)};
  node.allow_keys({"stream", "server", "calibration"});
  VisionIpcSource source = {node.at("stream").choice<VisionStream>(kVisionStreamNames)};
  if (const auto server = node.find("server")) source.server = checked_name(*server, server->text());
  if (const auto calibration = node.find("calibration")) source.calibration = calibration->boolean();
  return source;
}

// The value of a key that describes a source. Any of its cameras may give it, and those that do must agree.
template <typename Read>
auto shared_value(const RigSource& source, const std::vector<Node::Entry>& cameras, std::string_view key,
                  const Read& read) {
  std::optional<decltype(read(cameras[0].value))> value;
  for (const int camera : source.cameras) {
    const std::optional<Node> node = cameras[camera].value.find(key);
    if (!node) continue;
    if (value && *value != read(*node))
      node->fail("differs from that of another camera of the source \"{}\"", source.name);
    value = read(*node);
  }
  return value;
}

void finish_source(RigSource& source, const std::vector<Node::Entry>& nodes, const Rig& rig) {
  for (const int camera : source.cameras) {
    const Rect& region = rig.cameras[camera].region;
    source.size = {std::max(source.size.width, region.x + region.size.width),
                   std::max(source.size.height, region.y + region.size.height)};
  }
  source.size = shared_value(source, nodes, "source_size", read_size).value_or(source.size);
  source.visionipc = shared_value(source, nodes, "visionipc", read_visionipc);
  source.v4l2 = shared_value(source, nodes, "v4l2", read_v4l2);
  source.ros = shared_value(source, nodes, "ros", read_ros);
  source.video = shared_value(source, nodes, "video", read_video).value_or(VideoKeys{});
  const auto read_clock = [](const Node& node) { return node.choice<CaptureClock>(kCaptureClockNames); };
  source.clock = shared_value(source, nodes, "clock", read_clock)
                     .value_or(source.v4l2 ? CaptureClock::kMonotonic : CaptureClock::kOwn);
  const auto read_format = [](const Node& node) { return node.choice<PixelFormat>(kPixelFormatNames); };
  const std::optional<PixelFormat> format = shared_value(source, nodes, "format", read_format);
  source.format = format.value_or(PixelFormat::kNv12);
  source.format_is_given = format.has_value();
  const auto read_stride = [&](const Node& node) {
    const size_t stride = node.integer(1, 1 << 24),
                 least = FrameLayout::packed(source.size, source.format).row_bytes(0);
    if (stride < least) {
      node.fail("is in bytes, and a row of {} {} pixels has {}", source.size.width, name_of(source.format), least);
    }
    return stride;
  };
  source.stride = shared_value(source, nodes, "stride", read_stride).value_or(0);

  const FrameLayout layout = FrameLayout::packed(source.size, source.format, source.stride);
  for (const int camera : source.cameras) {
    const Node& node = nodes[camera].value;
    const Rect& region = rig.cameras[camera].region;
    if (!node.find("region") && region.size != source.size) {
      node.fail("is {}x{} but its source \"{}\" is {}x{}; say where it lies with `region: [x, y, width, height]`",
                region.size.width, region.size.height, source.name, source.size.width, source.size.height);
    }
    node.find("region").value_or(node).blame([&] {
      layout.check(layout.end());
      layout.tile(region);
    });
  }
}

}  // namespace

void finish_sources(const std::vector<Node::Entry>& cameras, Rig& rig) {
  for (RigSource& source : rig.sources) finish_source(source, cameras, rig);
}

}  // namespace camwarp
