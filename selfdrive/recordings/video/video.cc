#include "selfdrive/recordings/video/video.h"

extern "C" {
#include <libavdevice/avdevice.h>
#include <libavutil/display.h>
}

#include <algorithm>
#include <charconv>
#include <climits>
#include <cmath>
#include <deque>
#include <filesystem>
#include <mutex>

#include "common/clock.h"
#include "common/error.h"
#include "selfdrive/recordings/video/decoded_frames.h"
#include "selfdrive/recordings/video/raw_video.h"

namespace camwarp {
namespace {

template <typename... Args>
[[noreturn]] void refuse_damaged(fmt::format_string<Args...> message, Args&&... args) {
  throw DamagedVideo(fmt::format(message, std::forward<Args>(args)...));
}

// A container with its video stream chosen.
struct Input {
  AvPtr<AVFormatContext> container;
  AVStream* stream = nullptr;
  bool live = false;
  bool bare = false;  // A stream with no container, whose times FFmpeg makes up.

  Size size() const { return {stream->codecpar->width, stream->codecpar->height}; }
};

// FFmpeg by itself finds a series only if it begins near 0, and may end at a gap without a word.
std::vector<int> find_image_numbers(const std::filesystem::path& pattern) {
  const std::string name = pattern.filename();
  const size_t digits_at = name.find('%');
  std::vector<int> numbers;
  std::error_code error;
  if (digits_at == name.npos) return numbers;
  for (const auto& entry : std::filesystem::directory_iterator(absolute(pattern).parent_path(), error)) {
    const std::string file = entry.path().filename();
    int number = -1;
    std::from_chars(file.data() + std::min(digits_at, file.size()), file.data() + file.size(), number);
    std::array<char, NAME_MAX + 1> expanded{};
    if (number >= 0 && av_get_frame_filename(expanded.data(), expanded.size(), name.c_str(), number) == 0 &&
        file == expanded.data()) {
      numbers.push_back(number);
    }
  }
  std::ranges::sort(numbers);
  return numbers;
}

// `options` must outlive the result.
Input open_input(const std::string& name, const VideoOptions& options) {
  static std::once_flag set_up;
  std::call_once(set_up, [] {
    av_log_set_level(AV_LOG_QUIET);  // Damage is reported once, in our own words, not for each macroblock.
    avdevice_register_all();
  });

  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(name, error);
  const bool is_url = !exists(status) && name.find("://") != std::string::npos;
  const bool is_device = is_character_file(status);
  if (is_directory(status))
    refuse("{} is a folder. Name a file, or a pattern such as {}/%04d.png. A log or route goes without --input.", name,
           name);
  if (is_regular_file(status) && std::filesystem::file_size(name, error) == 0) refuse_damaged("{} is empty", name);

  const std::vector<int> image_numbers = exists(status) || is_url ? std::vector<int>() : find_image_numbers(name);
  const auto gap = std::ranges::adjacent_find(image_numbers, [](int a, int b) { return b - a > 1; });
  if (gap != image_numbers.end()) {
    refuse("the images {} skip from number {} to {}. Number them without gaps.", name, gap[0], gap[1]);
  }

  AVDictionary* settings = nullptr;
  if (is_device) {
    av_dict_set(&settings, "video_size", fmt::format("{}x{}", options.size.width, options.size.height).c_str(), 0);
    if (options.rate_hz) av_dict_set(&settings, "framerate", fmt::format("{}", *options.rate_hz).c_str(), 0);
  } else if (is_url) {
    av_dict_set_int(&settings, "rw_timeout", 10 * AV_TIME_BASE, 0);
    if (name.starts_with("rtsp")) av_dict_set_int(&settings, "timeout", 10 * AV_TIME_BASE, 0);
    av_dict_set_int(&settings, "analyzeduration", 2 * AV_TIME_BASE, 0);
  } else if (exists(status)) {
    av_dict_set(&settings, "pattern_type", "none", 0);
    av_dict_set(&settings, "framerate", fmt::format("{}", kDefaultRateHz).c_str(), 0);
  } else if (!image_numbers.empty()) {
    av_dict_set_int(&settings, "start_number", image_numbers.front(), 0);
  }
  AVFormatContext* container = av_own(avformat_alloc_context()).release();
  container->interrupt_callback = {[](void* opaque) -> int { return static_cast<VideoOptions*>(opaque)->stopped(); },
                                   const_cast<VideoOptions*>(&options)};
  // With the prefix, a colon in a file's name is not taken for a protocol.
  const std::string url = is_url || is_device ? name : "file:" + name;
  int result =
      avformat_open_input(&container, url.c_str(), is_device ? av_find_input_format("v4l2") : nullptr, &settings);
  Input input{AvPtr<AVFormatContext>(container)};
  // Only a format without times takes the rate out of the settings.
  input.bare = exists(status) && !is_device && av_dict_get(settings, "framerate", nullptr, 0) == nullptr;
  av_dict_free(&settings);
  if (result >= 0) result = avformat_find_stream_info(container, nullptr);
  if (result == AVERROR_INVALIDDATA || result == AVERROR_EOF) {
    refuse_damaged(
        "cannot read {}: it is damaged, cut short, or not a video or image. Raw frames need a name that ends in .nv12.",
        name);
  }
  if (result < 0)
    refuse_damaged("cannot open {}{}: {}", name, is_device ? " as a V4L2 camera" : "", av_error_text(result));
  const int index = av_find_best_stream(container, AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
  // FFmpeg would draw a text file as a video of a terminal.
  if (index < 0 || container->streams[index]->codecpar->codec_id == AV_CODEC_ID_ANSI)
    refuse_damaged("{} holds no video", name);
  input.stream = container->streams[index];
  if (input.size().area() == 0)
    refuse_damaged("cannot read {}: it is damaged or cut short, and no picture was found", name);
  input.live = is_device || is_fifo(status) || (is_url && container->duration <= 0);
  return input;
}

class DecodedVideo final : public VideoReader {
 public:
  DecodedVideo(const std::string& name, const VideoOptions& options, Problems& problems)
      : name_(name), options_(options), problems_(problems), frames_(options), input_(open_input(name, options_)) {
    check_size(input_.size());
    warn_if_stretched(input_.size());
    const AVCodecParameters& parameters = *input_.stream->codecpar;
    const AVCodec* codec = avcodec_find_decoder(parameters.codec_id);
    if (codec == nullptr)
      refuse_damaged("cannot read {}: FFmpeg has no {} decoder", name_, avcodec_get_name(parameters.codec_id));
    decoder_ = av_own(avcodec_alloc_context3(codec));
    int result = avcodec_parameters_to_context(decoder_.get(), &parameters);
    decoder_->thread_count = 0;
    if (input_.live) decoder_->thread_type = FF_THREAD_SLICE;  // Each frame thread would add a frame of delay.
    frames_.supply_buffers(*decoder_);
    if (result >= 0) result = avcodec_open2(decoder_.get(), codec, nullptr);
    if (result < 0) refuse_damaged("cannot decode {}: {}", name_, av_error_text(result));

    const AVInputFormat& format = *input_.container->iformat;
    const std::string_view format_name = format.name;
    const bool is_image = format_name == "image2" || format_name.ends_with("_pipe");
    has_times_ = !is_image && !input_.bare && (format.flags & AVFMT_NOTIMESTAMPS) == 0;
    const AVRational rate = av_guess_frame_rate(input_.container.get(), input_.stream, nullptr);
    if (!is_image && rate.num > 0 && rate.den > 0) rate_hz_ = av_q2d(rate);
    if (!has_times_) rate_hz_ = options_.rate_hz.value_or(rate_hz_);
    reorders_ = parameters.video_delay > 0;

    warn_if_turned(av_stream_get_side_data(input_.stream, AV_PKT_DATA_DISPLAYMATRIX, nullptr));
  }

  std::optional<Frame> next() override {
    while (!ended_) {
      AvPtr<AVFrame> frame = av_own(av_frame_alloc());
      const int result = avcodec_receive_frame(decoder_.get(), frame.get());
      if (result == AVERROR_EOF || (result == AVERROR(EAGAIN) && draining_)) {
        finish();
      } else if (result == AVERROR(EAGAIN)) {
        feed();
      } else if (result < 0) {
        count_failure();
      } else if (auto accepted = accept(std::move(frame))) {
        return accepted;
      }
    }
    return std::nullopt;
  }

  // Drops whole groups of pictures undecoded. Where frames are reordered, a packet's place does not tell its frame's.
  void skip_to(int64_t index) override {
    constexpr size_t kMaxHeldPackets = 600;
    while (!reorders_ && packets_read_ <= index && held_.size() < kMaxHeldPackets) {
      AvPtr<AVPacket> packet = read_packet();
      if (!packet) break;
      if ((packet->flags & AV_PKT_FLAG_KEY) != 0) {
        held_.clear();
        next_index_ = packet->pts;
      }
      held_.push_back(std::move(packet));
    }
  }

  std::optional<int64_t> frame_count() const override {
    if (input_.stream->nb_frames > 0) return input_.stream->nb_frames;
    if (!has_times_ || input_.container->duration <= 0) return std::nullopt;
    return std::llround(static_cast<double>(input_.container->duration) / AV_TIME_BASE * rate_hz_);
  }
  int64_t period_ns() const override { return std::llround(kNsPerSecond / rate_hz_); }
  bool is_live() const override { return input_.live; }

 private:
  // What is known of a packet while the decoder has it.
  struct PacketNote {
    int64_t pts = AV_NOPTS_VALUE;
    bool corrupt = false;
  };

  void check_size(Size size) const {
    if (size.width > kMaxSidePx || size.height > kMaxSidePx) {
      refuse("{} is {}x{}; the limit is {} pixels a side", name_, size.width, size.height, kMaxSidePx);
    }
    if (size == options_.size || options_.scale) return;
    refuse(
        "camera \"{}\" is {}x{} but {} is {}x{}. Add --scale to scale it, or set the camera's size and lens to match.",
        options_.camera, options_.size.width, options_.size.height, name_, size.width, size.height);
  }

  void warn_if_stretched(Size size) const {
    const double stretch = 1.0 * size.width * options_.size.height / (1.0 * size.height * options_.size.width);
    if (std::abs(stretch - 1) > 0.05) {
      log_warning("{} is {}x{}, and is stretched to the other shape of camera \"{}\", {}x{}", name_, size.width,
                  size.height, options_.camera, options_.size.width, options_.size.height);
    }
  }

  void warn_if_turned(const uint8_t* display_matrix) const {
    if (display_matrix == nullptr) return;
    if (std::abs(av_display_rotation_get(reinterpret_cast<const int32_t*>(display_matrix))) < 1) return;
    log_warning("{} asks players to turn its picture; it is read as it is stored, unturned", name_);
  }

  PacketNote& note_of(int64_t packet_index) { return notes_[static_cast<size_t>(packet_index) % notes_.size()]; }

  // Null at the end. The packet's `pts` is its place in the stream, which the decoder hands on to its frame.
  AvPtr<AVPacket> read_packet() {
    AvPtr<AVPacket> packet = av_own(av_packet_alloc());
    while (!input_ended_) {
      av_packet_unref(packet.get());
      const int result = options_.stopped() ? AVERROR_EXIT : av_read_frame(input_.container.get(), packet.get());
      if (result == AVERROR(EAGAIN)) continue;
      if (result < 0) {
        input_ended_ = true;
        if (result != AVERROR_EOF && result != AVERROR_EXIT) read_error_ = av_error_text(result);
      } else if (packet->stream_index == input_.stream->index) {
        // An MP4 edit list has frames decoded but not shown.
        if ((packet->flags & AV_PKT_FLAG_DISCARD) != 0) {
          ++packets_hidden_;
          return packet;
        }
        note_of(packets_read_) = {packet->pts, (packet->flags & AV_PKT_FLAG_CORRUPT) != 0};
        packet->dts = packet->pts = packets_read_++;
        return packet;
      }
    }
    return nullptr;
  }

  void feed() {
    AvPtr<AVPacket> packet;
    if (held_.empty()) {
      packet = read_packet();
    } else {
      packet = std::move(held_.front());
      held_.pop_front();
    }
    draining_ = !packet;
    if (avcodec_send_packet(decoder_.get(), packet.get()) < 0) count_failure();
  }

  // The decoder gave up on a packet, so its frame never comes.
  void count_failure() {
    count_damaged(next_index_);
    if (reorders_) ++next_index_;
    if (draining_ && damaged_ > packets_read_) finish();
  }

  void count_damaged(int64_t index) {
    if (damaged_++ == 0) first_damaged_ = index;
  }

  std::optional<Frame> accept(AvPtr<AVFrame> frame) {
    const bool has_packet = frame->pts >= 0 && frame->pts < packets_read_;
    const PacketNote note = has_packet ? note_of(frame->pts) : PacketNote{};
    const int64_t index = has_packet && !reorders_ ? std::max(next_index_, frame->pts) : next_index_;
    next_index_ = index + 1;
    const int64_t time_ns = time_of(index, note.pts);
    if (note.corrupt || frame->decode_error_flags != 0 || (frame->flags & AV_FRAME_FLAG_CORRUPT) != 0) {
      count_damaged(index);
      return std::nullopt;
    }
    check_size({frame->width, frame->height});
    const AVFrameSideData* exif_turn = av_frame_get_side_data(frame.get(), AV_FRAME_DATA_DISPLAYMATRIX);
    if (delivered_++ == 0 && exif_turn != nullptr) warn_if_turned(exif_turn->data);
    Frame picture = frames_.to_picture(std::move(frame));
    picture.info = {.frame_id = static_cast<uint64_t>(index), .capture_ns = time_ns};
    return picture;
  }

  int64_t time_of(int64_t index, int64_t pts) {
    if (!has_times_) return std::llround(static_cast<double>(index) * kNsPerSecond / rate_hz_);
    constexpr int64_t kMaxTimeNs = int64_t{1} << 61;
    int64_t time_ns = last_time_ns_ ? *last_time_ns_ + period_ns() : 0;
    const int64_t stamp_ns =
        pts == AV_NOPTS_VALUE ? kMaxTimeNs : av_rescale_q(pts, input_.stream->time_base, {1, kNsPerSecond});
    if (stamp_ns > -kMaxTimeNs && stamp_ns < kMaxTimeNs) {
      // Times begin again where two files were joined; ours go on.
      if (!last_time_ns_ || stamp_ns - origin_ns_ <= *last_time_ns_) origin_ns_ = stamp_ns - time_ns;
      time_ns = stamp_ns - origin_ns_;
    }
    last_time_ns_ = time_ns;
    return time_ns;
  }

  void finish() {
    ended_ = true;
    if (options_.stopped()) return;
    if (delivered_ == 0)
      refuse_damaged("cannot read {}: it is damaged or cut short, and no frame of it decodes", name_);
    if (damaged_ > 0) {
      problems_.report(
          "{} is damaged near frame {}: {} frames were left out, and those up to the next key frame may "
          "show it",
          name_, first_damaged_, damaged_);
    }
    // Only MP4 counts its frames exactly; AVI counts empty ones too.
    const bool is_mp4 = std::string_view(input_.container->iformat->name).starts_with("mov");
    const int64_t listed = is_mp4 ? avformat_index_get_entries_count(input_.stream) - packets_hidden_ : 0;
    if (packets_read_ < listed) {
      problems_.report("{} is cut short: it ends after {} of its {} frames", name_, packets_read_, listed);
    } else if (!read_error_.empty()) {
      problems_.report("cannot read {} past frame {}: {}", name_, packets_read_, read_error_);
    }
  }

  std::string name_;
  VideoOptions options_;
  Problems& problems_;
  DecodedFrames frames_;
  Input input_;
  AvPtr<AVCodecContext> decoder_;

  bool has_times_ = false;
  bool reorders_ = false;
  double rate_hz_ = kDefaultRateHz;
  int64_t origin_ns_ = 0;
  std::optional<int64_t> last_time_ns_;

  std::deque<AvPtr<AVPacket>> held_;
  std::array<PacketNote, 1024> notes_;
  int64_t packets_read_ = 0;
  int64_t packets_hidden_ = 0;
  int64_t next_index_ = 0;
  int64_t delivered_ = 0;
  int64_t damaged_ = 0;
  int64_t first_damaged_ = 0;
  std::string read_error_;
  bool input_ended_ = false;
  bool draining_ = false;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<VideoReader> open_video(const std::string& name, const VideoOptions& options, Problems& problems) {
  if (auto raw = open_raw_video(name, options)) return raw;
  return std::make_unique<DecodedVideo>(name, options, problems);
}

Size video_size(const std::string& name) {
  const VideoOptions options;
  return open_input(name, options).size();
}

}  // namespace camwarp
