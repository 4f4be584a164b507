#include "selfdrive/recordings/video/container.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <utility>

#include "common/clock.h"

namespace camwarp {
namespace {

using namespace std::string_view_literals;

// FFmpeg finds pictures inside these, and would play them all as one camera's.
struct OtherData {
  size_t offset;
  std::string_view magic;
  std::string_view what;
};

constexpr std::string_view kBag = "a ROS bag, not a video. Read it with `python -m camwarp.bags`";
constexpr std::string_view kArchive = "an archive, not a video. Unpack it first";
constexpr auto kOtherData = std::to_array<OtherData>({
    {0, "\x89MCAP", kBag},
    {0, "#ROSBAG", kBag},
    {0, "SQLite format 3", kBag},
    {0, "PK\3\4", kArchive},
    {257, "ustar", kArchive},
    {0, "\x1f\x8b\x08", kArchive},
    {0, "\x28\xb5\x2f\xfd", kArchive},
});

std::string first_bytes(const std::string& name) {
  std::string bytes(512, '\0');
  std::ifstream file(name, std::ios::binary);
  bytes.resize(static_cast<size_t>(file.read(bytes.data(), std::ssize(bytes)).gcount()));
  return bytes;
}

// Whether a file that FFmpeg takes for a bare stream begins as one, or is named as one that was cut anywhere.
bool is_bare_stream(const std::string& name, const AVInputFormat& format, AVCodecID codec) {
  const std::string start = first_bytes(name);
  if (codec == AV_CODEC_ID_MJPEG) {
    return start.starts_with("\xff\xd8") || start.starts_with("--") || av_match_ext(name.c_str(), "mjpg,mjpeg") != 0;
  }
  const bool has_start_codes = codec == AV_CODEC_ID_H264 || codec == AV_CODEC_ID_HEVC || codec == AV_CODEC_ID_MPEG4 ||
                               codec == AV_CODEC_ID_MPEG2VIDEO || codec == AV_CODEC_ID_MPEG1VIDEO;
  return !has_start_codes || start.starts_with("\0\0\1"sv) || start.starts_with("\0\0\0\1"sv) ||
         av_match_ext(name.c_str(), format.extensions) != 0;
}

// How many pictures a group lacks, by the gaps in their order counts.
int gaps_in(std::vector<int> orders) {
  if (orders.size() < 2) return 0;
  const int64_t count = std::ssize(orders);
  std::ranges::sort(orders);
  // The counts began again, so the key frame between two groups is gone.
  if (std::ranges::unique(orders).size() >= 2) return 1;
  int64_t step = 0;
  for (const int order : orders) step = std::gcd(step, int64_t{order} - orders.front());
  const int64_t lost = step == 0 ? 0 : (int64_t{orders.back()} - orders.front()) / step + 1 - count;
  return lost > 0 && lost <= count ? static_cast<int>(lost) : 0;  // More than that is a garbled header.
}

}  // namespace

Container::Container(std::string name, const VideoOptions& options)
    : name_(std::move(name)), options_(options), listener_([this](int level, std::string_view) {
        // Matroska's demuxer finds its way again after damage, and after a cut just ends.
        if (level <= AV_LOG_ERROR && context_ && kind().starts_with("matroska")) lost_data_ = true;
      }) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(name_, error);
  const bool is_url = !exists(status) && name_.find("://") != std::string::npos;
  if (is_regular_file(status)) {
    file_bytes_ = std::filesystem::file_size(name_, error);
    if (*file_bytes_ == 0) refuse_damaged("{} is empty", name_);
    refuse_other_data();
  }
  open(is_url, exists(status));
  choose_track();
  if (is_file() && !has_stamps_ && !is_bare_stream(name_, *context_->iformat, stream_->codecpar->codec_id)) {
    refuse("{} has pictures in it, but it is not a video: they may be several cameras', and their times are unknown",
           name_);
  }
  if (size().area() == 0) refuse_damaged("cannot read {}: it is damaged or cut short, and no picture was found", name_);
  const bool can_seek = context_->pb != nullptr && (context_->pb->seekable & AVIO_SEEKABLE_NORMAL) != 0;
  is_live_ = is_url ? context_->duration <= 0 && !can_seek : !is_file();

  const AVCodecID codec = stream_->codecpar->codec_id;
  if (!has_stamps_ && (codec == AV_CODEC_ID_H264 || codec == AV_CODEC_ID_HEVC)) {
    parser_ = av_own(av_parser_init(codec));
    parser_->flags |= PARSER_FLAG_COMPLETE_FRAMES;
    parser_codec_ = av_own(avcodec_alloc_context3(nullptr));
    parser_codec_->codec_id = codec;
  }
}

void Container::refuse_other_data() const {
  const std::string start = first_bytes(name_);
  for (const OtherData& other : kOtherData) {
    if (other.offset < start.size() && std::string_view(start).substr(other.offset).starts_with(other.magic)) {
      refuse("{} is {}.", name_, other.what);
    }
  }
}

void Container::open(bool is_url, bool exists) {
  constexpr int64_t kSilenceUs = 10 * AV_TIME_BASE;
  AVDictionary* settings = nullptr;
  if (is_url) {
    av_dict_set_int(&settings, "rw_timeout", kSilenceUs, 0);
    const char* rtsp_timeout = LIBAVFORMAT_VERSION_MAJOR >= 59 ? "timeout" : "stimeout";
    if (name_.starts_with("rtsp")) av_dict_set_int(&settings, rtsp_timeout, kSilenceUs, 0);
  }
  if (is_url || (exists && !is_file())) av_dict_set_int(&settings, "analyzeduration", 2 * AV_TIME_BASE, 0);
  av_dict_set(&settings, "pattern_type", "none", 0);
  av_dict_set(&settings, "framerate", fmt::format("{}", kDefaultRateHz).c_str(), 0);

  AVFormatContext* context = av_own(avformat_alloc_context()).release();
  context->opaque = &listener_;
  context->interrupt_callback = {
      [](void* opaque) -> int { return static_cast<Container*>(opaque)->options_.stopped(); }, this};
  // With the prefix, a colon in a file's name is not taken for a protocol.
  int result = avformat_open_input(&context, (is_url ? name_ : "file:" + name_).c_str(), nullptr, &settings);
  context_.reset(context);
  // Only a format without times takes the rate out of the settings.
  const bool took_rate = av_dict_get(settings, "framerate", nullptr, 0) == nullptr;
  av_dict_free(&settings);
  if (result >= 0) result = avformat_find_stream_info(context, nullptr);
  if (result == AVERROR_INVALIDDATA || result == AVERROR_EOF) {
    refuse_damaged(
        "cannot read {}: it is damaged, cut short, or not a video or image. Raw frames need a name that ends in their "
        "format, such as .nv12.",
        name_);
  }
  if (result < 0) refuse_damaged("cannot open {}: {}", name_, av_error_text(result));
  has_stamps_ = !took_rate && (context->iformat->flags & AVFMT_NOTIMESTAMPS) == 0;
  lost_data_ = false;  // It was read ahead of the packets, so it does not say where. The decoder notices the hole.
}

void Container::choose_track() {
  std::vector<AVStream*> tracks;
  std::vector<std::string> described;
  for (AVStream* stream : std::span(context_->streams, context_->nb_streams)) {
    const AVCodecParameters& codec = *stream->codecpar;
    stream->discard = AVDISCARD_ALL;
    // Cover art is no track, and FFmpeg would draw a text file as a video of a terminal.
    if (codec.codec_type != AVMEDIA_TYPE_VIDEO || (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0 ||
        codec.codec_id == AV_CODEC_ID_ANSI) {
      continue;
    }
    described.push_back(
        fmt::format("{} is {}x{} {}", tracks.size(), codec.width, codec.height, avcodec_get_name(codec.codec_id)));
    tracks.push_back(stream);
  }
  if (tracks.empty()) refuse_damaged("{} holds no video", name_);
  const std::optional<int> wanted = options_.keys.track;
  if (wanted && (*wanted < 0 || *wanted >= std::ssize(tracks))) {
    refuse("{} has no video track {}: {}", name_, *wanted, fmt::join(described, ", "));
  }
  if (!wanted && tracks.size() > 1) {
    refuse("{} holds {} video tracks: {}. Pick one with --track N, or with `video: {{track: N}}` on the camera.", name_,
           tracks.size(), fmt::join(described, ", "));
  }
  stream_ = tracks[static_cast<size_t>(wanted.value_or(0))];
  stream_->discard = AVDISCARD_DEFAULT;
}

double Container::pixel_aspect() const {
  const AVRational aspect = av_guess_sample_aspect_ratio(context_.get(), stream_, nullptr);
  return aspect.num > 0 && aspect.den > 0 ? av_q2d(aspect) : 1;
}

std::optional<double> Container::rate_hz() const {
  const AVRational rate = av_guess_frame_rate(context_.get(), stream_, nullptr);
  return rate.num > 0 && rate.den > 0 ? std::optional(av_q2d(rate)) : std::nullopt;
}

std::optional<int64_t> Container::duration_ns() const {
  constexpr int64_t kLongestUs = int64_t{1} << 51;
  if (!has_stamps_ || context_->duration <= 0 || context_->duration > kLongestUs) return std::nullopt;
  return context_->duration * (kNsPerSecond / AV_TIME_BASE);
}

std::optional<int64_t> Container::to_ns(int64_t stamp) const {
  constexpr int64_t kMaxTimeNs = int64_t{1} << 61;
  if (!has_stamps_ || stamp == AV_NOPTS_VALUE) return std::nullopt;
  const int64_t ns = av_rescale_q(stamp, stream_->time_base, {1, kNsPerSecond});
  return ns > -kMaxTimeNs && ns < kMaxTimeNs ? std::optional(ns) : std::nullopt;
}

std::optional<Packet> Container::read() {
  AvPtr<AVPacket> packet = av_own(av_packet_alloc());
  while (!ended_) {
    av_packet_unref(packet.get());
    const int result = options_.stopped() ? AVERROR_EXIT : av_read_frame(context_.get(), packet.get());
    if (result == AVERROR(EAGAIN)) continue;
    if (result < 0) {
      ended_ = true;
      if (result != AVERROR_EOF && result != AVERROR_EXIT) read_error_ = av_error_text(result);
    } else if (packet->stream_index == stream_->index && packet->size > 0) {
      const PacketNote note = note_of(*packet);
      packet->dts = packet->pts = note.serial;
      return Packet{std::move(packet), note};
    }
  }
  return std::nullopt;
}

PacketNote Container::note_of(const AVPacket& packet) {
  if (packets_ == 0) {
    stamps_are_dts_ = packet.pts == AV_NOPTS_VALUE || kind() == "avi";
    // FFmpeg, which made most files, begins a transport stream at 1.4 s and a program stream at 0.5 s.
    const int64_t usual_ns = kind() == "mpegts" ? 1400 * kNsPerMs : kind() == "mpeg" ? 500 * kNsPerMs : 0;
    const auto is_usual = [&](std::optional<int64_t> ns) { return ns && (*ns <= 0 || *ns == usual_ns); };
    const int64_t start_us = context_->start_time;
    begins_with_clock_ = is_usual(to_ns(packet.dts)) || is_usual(to_ns(packet.pts)) ||
                         (start_us != AV_NOPTS_VALUE && (start_us <= 0 || start_us == usual_ns / 1000));
    // Matroska's duration counts from the clock's zero.
    const int64_t first_us = to_ns(packet.pts).value_or(0) / 1000;
    if (kind().starts_with("matroska") && first_us > 0 && context_->duration > first_us) context_->duration -= first_us;
  }
  const bool is_corrupt = (packet.flags & AV_PKT_FLAG_CORRUPT) != 0;
  const PacketNote note = {.serial = packets_++,
                           .place = shown_packets_,
                           .stamp_ns = to_ns(stamps_are_dts_ ? packet.dts : packet.pts),
                           .is_key = (packet.flags & AV_PKT_FLAG_KEY) != 0,
                           .is_hidden = (packet.flags & AV_PKT_FLAG_DISCARD) != 0,
                           .is_damaged = is_corrupt || lost_data_,
                           .lost_before = parser_ ? count_lost(packet) : 0};
  // A transport stream's parser flags the packet that it ends on meeting the damaged one.
  lost_data_ = is_corrupt && kind() == "mpegts";
  if (!note.is_hidden) ++shown_packets_;
  end_byte_ = packet.pos + packet.size;
  last_dts_ = packet.dts;
  return note;
}

// With no stamps, only the pictures' own order counts show how many are gone.
int Container::count_lost(const AVPacket& packet) {
  constexpr size_t kLongestGroup = 4096;
  uint8_t* frame = nullptr;
  int frame_bytes = 0;
  av_parser_parse2(parser_.get(), parser_codec_.get(), &frame, &frame_bytes, packet.data, packet.size, 0, 0, 0);
  const int lost = (packet.flags & AV_PKT_FLAG_KEY) != 0 ? gaps_in(std::exchange(picture_orders_, {})) : 0;
  if (picture_orders_.size() < kLongestGroup) picture_orders_.push_back(parser_->output_picture_number);
  return lost;
}

std::string Container::early_end() const {
  const std::string cut = fmt::format("is cut short: it ends after {}", shown_packets_);
  // Only MP4 counts its frames exactly; AVI counts empty ones too, of which a few may come last.
  if (const int64_t lacking = index_entries_of(*stream_) - packets_; kind().starts_with("mov") && lacking > 0) {
    return fmt::format("{} of its {} frames", cut, shown_packets_ + lacking);
  }
  constexpr int64_t kMostEmptyAviFrames = 4;
  const auto is_whole_packets = [&](int64_t bytes) { return *file_bytes_ % bytes == 0; };
  if ((kind().starts_with("matroska") && lost_data_) ||
      (kind() == "avi" && is_file() && last_dts_ < stream_->nb_frames - 1 - kMostEmptyAviFrames) ||
      (kind() == "yuv4mpegpipe" && is_file() && end_byte_ + 16 < *file_bytes_) ||
      (kind() == "mpegts" && is_file() && std::ranges::none_of(std::array{188, 192, 204}, is_whole_packets))) {
    return cut + " frames";
  }
  return read_error_.empty() ? "" : fmt::format("cannot be read past frame {}: {}", shown_packets_, read_error_);
}

}  // namespace camwarp
