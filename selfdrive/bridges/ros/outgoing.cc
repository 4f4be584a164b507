#include "selfdrive/bridges/ros/outgoing.h"

#include <bit>

#include "common/clock.h"

namespace camwarp::ros {
namespace {

class Cdr {
 public:
  explicit Cdr(size_t bulk_bytes = 0) {
    bytes_.reserve(bulk_bytes + 2048);
    raw(std::array<uint8_t, kPreambleBytes>{0, std::endian::native == std::endian::little ? 1 : 0, 0, 0});
  }

  template <typename Number>
  void number(Number value) {
    while ((bytes_.size() - kPreambleBytes) % sizeof(Number) != 0) bytes_.push_back(0);
    raw(std::bit_cast<std::array<uint8_t, sizeof(Number)>>(value));
  }
  void numbers(const auto& values) {
    for (const auto value : values) number(value);
  }
  void count(size_t value) { number(static_cast<uint32_t>(value)); }
  void raw(std::span<const uint8_t> bytes) { bytes_.insert(bytes_.end(), bytes.begin(), bytes.end()); }

  void text(std::string_view text) {
    count(text.size() + 1);
    bytes_.insert(bytes_.end(), text.begin(), text.end());
    bytes_.push_back(0);
  }

  void header(const Header& header) {
    const int64_t fraction_ns = (header.stamp_ns % kNsPerSecond + kNsPerSecond) % kNsPerSecond;
    number(static_cast<int32_t>(header.stamp_ns / kNsPerSecond - (header.stamp_ns % kNsPerSecond < 0 ? 1 : 0)));
    number(static_cast<uint32_t>(fraction_ns));
    text(header.frame_id);
  }

  std::vector<uint8_t> finish() { return std::move(bytes_); }

 private:
  static constexpr size_t kPreambleBytes = 4;

  std::vector<uint8_t> bytes_;
};

}  // namespace

std::vector<uint8_t> image_message(const Picture& image) {
  Cdr out(image.data.size());
  out.header(image.header);
  out.numbers(std::array{image.height, image.width});
  out.text(image.encoding);
  out.number(uint8_t{0});  // is_bigendian
  out.number(image.step);
  out.count(image.data.size());
  out.raw(image.data);
  return out.finish();
}

std::vector<uint8_t> camera_info_message(const Header& header, const CameraInfo& info) {
  Cdr out;
  out.header(header);
  out.numbers(std::array{info.height, info.width});
  out.text(info.distortion_model);
  out.count(info.d.size());
  out.numbers(info.d);
  out.numbers(info.k);
  out.numbers(info.r);
  out.numbers(info.p);
  out.numbers(info.binning);
  out.numbers(info.roi);
  out.number(uint8_t{0});  // roi.do_rectify
  return out.finish();
}

std::vector<uint8_t> transform_message(int64_t stamp_ns, const Transform& transform) {
  Cdr out;
  out.count(1);
  out.header({stamp_ns, transform.parent});
  out.text(transform.child);
  out.numbers(transform.translation_m);
  out.numbers(transform.rotation_xyzw);
  return out.finish();
}

std::vector<uint8_t> diagnostics_message(int64_t stamp_ns, std::string_view hardware, std::span<const Diagnostic> all) {
  Cdr out;
  out.header({stamp_ns, ""});
  out.count(all.size());
  for (const Diagnostic& each : all) {
    out.number(each.level);
    out.text(each.name);
    out.text(each.message);
    out.text(hardware);
    out.count(each.values.size());
    for (const auto& [key, value] : each.values) {
      out.text(key);
      out.text(value);
    }
  }
  return out.finish();
}

std::vector<uint8_t> graph_message(size_t id_bytes, const EntityId& participant, std::string_view node,
                                   std::span<const EntityId> readers, std::span<const EntityId> writers) {
  Cdr out;
  const std::vector<uint8_t> padding(id_bytes - participant.size());
  const auto put = [&](const EntityId& id) {
    out.raw(id);
    out.raw(padding);
  };
  put(participant);
  out.count(1);
  out.text("/");
  out.text(node);
  for (const std::span<const EntityId> ids : {readers, writers}) {
    out.count(ids.size());
    for (const EntityId& id : ids) put(id);
  }
  return out.finish();
}

}  // namespace camwarp::ros
