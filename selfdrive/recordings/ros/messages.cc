#include "selfdrive/recordings/ros/messages.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "common/clock.h"

namespace camwarp::ros {
namespace {

constexpr size_t kMaxTextBytes = 1024;
constexpr size_t kMaxDistortionTerms = 64;

// Reads the fields of one message in order.
class Fields {
 public:
  explicit Fields(const Serialized& message) : bytes_(message.bytes), is_ros1_(message.is_ros1) {
    if (is_ros1_) return;
    // Plain CDR is 0 or 1, and its second version 6 or 7; the odd ones are little-endian.
    const std::span<const uint8_t> preamble = take(4);
    const int version = preamble[1] & ~1;
    if (preamble[0] != 0 || (version != 0 && version != 6)) throw BadMessage("the message is not plain CDR");
    byte_order_ = (preamble[1] & 1) != 0 ? std::endian::little : std::endian::big;
    is_cdr2_ = version == 6;
    bytes_ = bytes_.subspan(std::exchange(position_, 0));
  }

  template <typename Number>
  Number number() {
    const size_t alignment = is_ros1_ ? 1 : std::min<size_t>(sizeof(Number), is_cdr2_ ? 4 : 8);
    take((alignment - position_ % alignment) % alignment);
    std::array<uint8_t, sizeof(Number)> raw{};
    std::ranges::copy(take(raw.size()), raw.begin());
    if (byte_order_ != std::endian::native) std::ranges::reverse(raw);
    const auto value = std::bit_cast<Number>(raw);
    if (!std::isfinite(value)) throw BadMessage("the message holds a number that is not finite");
    return value;
  }

  template <typename Range>
  void fill(Range& numbers) {
    for (auto& value : numbers) value = number<typename Range::value_type>();
  }

  uint32_t count(size_t most) {
    const auto value = number<uint32_t>();
    if (value > most) throw BadMessage(fmt::format("the message has a list of {}, past the limit of {}", value, most));
    return value;
  }

  // CDR2 puts the length in bytes before a list of structures.
  uint32_t count_of_structures() {
    if (is_cdr2_) number<uint32_t>();
    return number<uint32_t>();
  }

  std::span<const uint8_t> blob() { return take(number<uint32_t>()); }

  std::string_view text() {
    const std::span<const uint8_t> raw = take(count(kMaxTextBytes));
    const std::string_view whole(reinterpret_cast<const char*>(raw.data()), raw.size());
    return whole.substr(0, whole.find('\0'));
  }

  Header header() {
    if (is_ros1_) number<uint32_t>();  // Its sequence number, which publishers overwrite or leave at 0.
    const int64_t seconds = is_ros1_ ? int64_t{number<uint32_t>()} : int64_t{number<int32_t>()};
    const int64_t stamp_ns = seconds * kNsPerSecond + number<uint32_t>();
    return {stamp_ns, frame_name()};
  }

  // ROS 1 allowed a leading slash, which names the same frame.
  std::string_view frame_name() {
    const std::string_view name = text();
    return name.substr(name.starts_with('/') ? 1 : 0);
  }

 private:
  std::span<const uint8_t> take(size_t size) {
    if (size > bytes_.size() - position_) throw BadMessage("the message is cut short");
    return bytes_.subspan(std::exchange(position_, position_ + size), size);
  }

  std::span<const uint8_t> bytes_;
  size_t position_ = 0;
  bool is_ros1_;
  bool is_cdr2_ = false;
  std::endian byte_order_ = std::endian::little;
};

}  // namespace

Header parse_header(const Serialized& message) { return Fields(message).header(); }

Picture parse_picture(const Serialized& message) {
  Fields fields(message);
  Picture picture{.header = fields.header(), .is_compressed = message.type == Type::kCompressedImage};
  if (picture.is_compressed) {
    picture.encoding = fields.text();
  } else {
    picture.height = fields.number<uint32_t>();
    picture.width = fields.number<uint32_t>();
    picture.encoding = fields.text();
    fields.number<uint8_t>();  // The byte order of samples, which have one byte each.
    picture.step = fields.number<uint32_t>();
  }
  picture.data = fields.blob();
  return picture;
}

CameraInfo parse_camera_info(const Serialized& message) {
  Fields fields(message);
  fields.header();
  CameraInfo info;
  info.height = fields.number<uint32_t>();
  info.width = fields.number<uint32_t>();
  info.distortion_model = fields.text();
  info.d.resize(fields.count(kMaxDistortionTerms));
  fields.fill(info.d);
  fields.fill(info.k);
  fields.fill(info.r);
  fields.fill(info.p);
  fields.fill(info.binning);
  fields.fill(info.roi);
  return info;
}

std::vector<Transform> parse_transforms(const Serialized& message) {
  Fields fields(message);
  std::vector<Transform> transforms;
  for (uint32_t left = fields.count_of_structures(); left > 0; --left) {
    Transform& transform = transforms.emplace_back();
    transform.parent = fields.header().frame_id;
    transform.child = fields.frame_name();
    fields.fill(transform.translation_m);
    fields.fill(transform.rotation_xyzw);
  }
  return transforms;
}

// After the preamble and 16 bytes of id comes either padding, or a count of nodes and the length of a name.
std::optional<size_t> graph_id_bytes(std::span<const uint8_t> message) {
  if (message.size() < 32) return message.size() == 24 ? std::optional<size_t>(16) : std::nullopt;
  return std::ranges::count(message.subspan(20, 8), 0) == 8 ? 24 : 16;
}

}  // namespace camwarp::ros
