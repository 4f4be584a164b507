#include "selfdrive/recordings/route/openpilot_log.h"

#include <bzlib.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>

#include "common/error.h"
#include "common/files.h"

namespace camwarp {
namespace {

// A real minute of rlog is about 40 MB unpacked, with 1200 index entries for each video.
constexpr size_t kMaxLogBytes = size_t{1} << 30;
constexpr size_t kMaxMessageBytes = size_t{64} << 20;
constexpr size_t kMaxEntries = 1'000'000;
constexpr size_t kMaxMalformed = 100;
constexpr size_t kBlockBytes = size_t{1} << 17;

// Takes the unpacked bytes piece by piece, and keeps only the message that is not whole yet. Throws InputError where
// it cannot go on.
class Scanner {
 public:
  explicit Scanner(OpenpilotLog& log) : log_(log) {}

  void take(std::span<const uint8_t> bytes) {
    pending_.insert(pending_.end(), bytes.begin(), bytes.end());
    std::span<const uint8_t> rest(pending_);
    while (const size_t size = whole_message_bytes(rest)) {
      take_message(rest.first(size));
      rest = rest.subspan(size);
      offset_ += size;
      if (offset_ > kMaxLogBytes) refuse("it unpacks to more than the limit of {} bytes", kMaxLogBytes);
    }
    pending_.erase(pending_.begin(), pending_.end() - std::ssize(rest));
  }

  size_t offset() const { return offset_; }
  size_t malformed() const { return malformed_; }
  bool is_mid_message() const { return !pending_.empty(); }

 private:
  // From Cap'n Proto's segment table; 0 if the message is not all there yet.
  static size_t whole_message_bytes(std::span<const uint8_t> bytes) {
    const auto entry = [&](size_t index) {
      uint32_t value = 0;
      std::memcpy(&value, &bytes[4 * index], 4);
      return size_t{value};
    };
    if (bytes.size() < 8) return 0;
    const size_t segments = entry(0) + 1;
    if (segments > 512 || entry(1) == 0) refuse("no message begins there");
    size_t size = (segments / 2 + 1) * 8;
    if (bytes.size() < size) return 0;
    for (size_t segment = 1; segment <= segments; ++segment) size += 8 * entry(segment);
    if (size > kMaxMessageBytes) refuse("a message claims {} bytes", size);
    return bytes.size() < size ? 0 : size;
  }

  void take_message(std::span<const uint8_t> message) {
    openpilot::Event event;
    try {
      event = openpilot::decode_event(message);
    } catch (const InputError&) {
      if (++malformed_ > kMaxMalformed) refuse("over {} messages are malformed", kMaxMalformed);
      return;
    }
    ++log_.messages;
    if (auto* device = std::get_if<openpilot::DeviceInfo>(&event.payload)) {
      if (log_.device.device == openpilot::Device::kUnknown) log_.device.device = device->device;
      if (log_.device.version.empty()) log_.device.version = device->version.substr(0, 64);
    } else if (auto* camera = std::get_if<openpilot::CameraState>(&event.payload)) {
      log_.has_wide_camera |= camera->camera == openpilot::Video::kWide;
      if (camera->camera == openpilot::Video::kRoad && log_.road_sensor == openpilot::Sensor::kUnknown) {
        log_.road_sensor = camera->sensor;
      }
    } else if (auto* calibration = std::get_if<openpilot::LiveCalibration>(&event.payload)) {
      count_entry();
      log_.calibrations.push_back({event.log_ns, *calibration});
    } else if (auto* index = std::get_if<openpilot::EncodeIndex>(&event.payload)) {
      count_entry();
      log_.has_wide_camera |= index->video == openpilot::Video::kWide;
      if (index->capture_ns == 0) index->capture_ns = event.log_ns;
      log_.indexes[static_cast<size_t>(index->video)].push_back(*index);
    }
  }

  void count_entry() {
    if (++entries_ > kMaxEntries) refuse("it has more than the limit of {} frames and calibrations", kMaxEntries);
  }

  OpenpilotLog& log_;
  std::vector<uint8_t> pending_;
  size_t offset_ = 0;
  size_t malformed_ = 0;
  size_t entries_ = 0;
};

// These three return whether the file ends where it should.

bool scan_zstd(std::span<const uint8_t> bytes, Scanner& scanner) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  std::vector<uint8_t> block(kBlockBytes);
  ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
  while (true) {
    ZSTD_outBuffer output{block.data(), block.size(), 0};
    const size_t result = ZSTD_decompressStream(context.get(), &output, &input);
    if (ZSTD_isError(result) != 0) refuse("zstd says \"{}\"", ZSTD_getErrorName(result));
    scanner.take({block.data(), output.pos});
    if (input.pos == input.size && (result == 0 || output.pos < output.size)) return result == 0;
  }
}

bool scan_bzip2(std::span<const uint8_t> bytes, Scanner& scanner) {
  std::vector<uint8_t> block(kBlockBytes);
  // Parallel compressors write several streams, one after another.
  while (!bytes.empty()) {
    bz_stream stream{};
    if (BZ2_bzDecompressInit(&stream, 0, 0) != BZ_OK) throw std::bad_alloc();
    const std::unique_ptr<bz_stream, decltype(&BZ2_bzDecompressEnd)> owner(&stream, BZ2_bzDecompressEnd);
    stream.next_in = reinterpret_cast<char*>(const_cast<uint8_t*>(bytes.data()));
    stream.avail_in = static_cast<unsigned>(bytes.size());
    for (int result = BZ_OK; result != BZ_STREAM_END;) {
      stream.next_out = reinterpret_cast<char*>(block.data());
      stream.avail_out = kBlockBytes;
      result = BZ2_bzDecompress(&stream);
      if (result < 0) refuse("bzip2 finds it corrupt");
      scanner.take({block.data(), kBlockBytes - stream.avail_out});
      if (result == BZ_OK && stream.avail_in == 0 && stream.avail_out > 0) return false;
    }
    bytes = bytes.last(stream.avail_in);
  }
  return true;
}

bool scan_raw(std::span<const uint8_t> bytes, Scanner& scanner) {
  for (size_t at = 0; at < bytes.size(); at += kBlockBytes) {
    scanner.take(bytes.subspan(at, std::min(kBlockBytes, bytes.size() - at)));
  }
  return true;
}

// The log of one segment may hold a few entries of its neighbours, whose positions are in another file.
void tidy(std::vector<openpilot::EncodeIndex>& index) {
  if (index.empty()) return;
  std::map<int32_t, size_t> counts;
  for (const auto& entry : index) ++counts[entry.segment];
  const int32_t own = std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })->first;
  std::erase_if(index, [&](const auto& entry) { return entry.segment != own; });
  std::ranges::stable_sort(index, {}, &openpilot::EncodeIndex::position);
  index.erase(std::ranges::unique(index, {}, &openpilot::EncodeIndex::position).begin(), index.end());
}

size_t indexed_frames(const OpenpilotLog& log) {
  size_t count = 0;
  for (const auto& index : log.indexes) count += index.size();
  return count;
}

}  // namespace

const std::vector<openpilot::EncodeIndex>& OpenpilotLog::index(openpilot::Video video) const {
  const auto& own = indexes[static_cast<size_t>(video)];
  return own.empty() && video == openpilot::Video::kPreview ? index(openpilot::Video::kRoad) : own;
}

OpenpilotLog parse_openpilot_log(std::span<const uint8_t> bytes) {
  OpenpilotLog log;
  Scanner scanner(log);
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const auto scan = text.starts_with("\x28\xb5\x2f\xfd") ? scan_zstd : text.starts_with("BZh") ? scan_bzip2 : scan_raw;
  const auto place = [&] {
    return fmt::format("after {} messages, at {}byte {}", log.messages, scan == scan_raw ? "" : "unpacked ",
                       scanner.offset());
  };
  try {
    if (bytes.size() > kMaxLogBytes) refuse("it is longer than the limit of {} bytes", kMaxLogBytes);
    if (bytes.empty()) {
      log.damage = "is empty";
    } else if (!scan(bytes, scanner) || scanner.is_mid_message()) {
      log.damage = "is cut short " + place();
    } else if (scanner.malformed() > 0) {
      log.damage = fmt::format("has {} malformed messages, which are left out", scanner.malformed());
    }
  } catch (const InputError& error) {
    log.damage = fmt::format("is damaged {}: {}", place(), error.what());
  }
  std::ranges::stable_sort(log.calibrations, {}, &TimedCalibration::log_ns);
  for (auto& index : log.indexes) tidy(index);
  return log;
}

OpenpilotLog read_openpilot_log(const std::filesystem::path& path) {
  try {
    const std::string bytes = read_file(path, kMaxLogBytes);
    return parse_openpilot_log({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
  } catch (const InputError& error) {
    return {.damage = fmt::format("is unreadable: {}", error.what())};
  }
}

OpenpilotLog read_segment_log(const RouteSegment& segment) {
  if (segment.logs.empty()) return {.damage = fmt::format("segment {} has no rlog or qlog", segment.number)};
  OpenpilotLog best;
  std::string damage;
  for (const std::filesystem::path& path : segment.logs) {
    OpenpilotLog log = read_openpilot_log(path);
    const bool sound = log.damage.empty();
    if (!sound) damage += fmt::format("{}{} {}", damage.empty() ? "" : "; ", path.string(), log.damage);
    if (best.messages == 0 || indexed_frames(log) > indexed_frames(best)) best = std::move(log);
    if (sound) break;
  }
  best.damage = damage;
  return best;
}

}  // namespace camwarp
