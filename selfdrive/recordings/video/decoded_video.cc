#include "selfdrive/recordings/video/decoded_video.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "common/clock.h"
#include "common/log.h"
#include "selfdrive/recordings/video/container.h"
#include "selfdrive/recordings/video/decoder.h"
#include "selfdrive/recordings/video/exif.h"
#include "selfdrive/recordings/video/fitter.h"
#include "selfdrive/recordings/video/jpeg.h"
#include "selfdrive/recordings/video/timeline.h"

namespace camwarp {
namespace {

// What all encoded video shares: its packets, read a little ahead, and its frames' times.
class EncodedVideo : public VideoReader {
 public:
  EncodedVideo(std::string name, std::unique_ptr<VideoOptions> options, std::unique_ptr<Container> container,
               Problems& problems)
      : name_(std::move(name)),
        options_(std::move(options)),
        problems_(problems),
        container_(std::move(container)),
        fitter_(*options_),
        rate_hz_(container_->rate_hz().value_or(kDefaultRateHz)) {
    if (!container_->has_stamps()) rate_hz_ = options_->rate_hz.value_or(rate_hz_);
    tags_.pixel_aspect = container_->pixel_aspect();
    if (const int32_t* matrix = display_matrix_of(container_->stream())) turn_by(matrix);
    if (container_->has_stamps() && !is_live()) read_ahead();
  }

  std::optional<int64_t> frame_count() const override {
    if (container_->stream().nb_frames > 0) return container_->stream().nb_frames;
    const std::optional<int64_t> duration_ns = container_->duration_ns();
    return duration_ns ? std::optional(*duration_ns / period_ns()) : std::nullopt;
  }
  int64_t period_ns() const final { return std::max<int64_t>(std::llround(kNsPerSecond / rate_hz_), 1); }
  bool is_live() const final { return container_->is_live(); }
  std::optional<StampedSpan> span() const override {
    if (!container_->has_stamps()) return std::nullopt;
    return StampedSpan{.clock = std::string(container_->kind()),
                       .first_ns = first_stamp_ns_,
                       .length_ns = container_->duration_ns(),
                       .begins_with_clock = is_live() || container_->begins_with_clock()};
  }

 protected:
  std::optional<Packet> next_packet() {
    read_ahead();
    if (ahead_.empty()) return std::nullopt;
    Packet packet = std::move(ahead_.front());
    ahead_.pop_front();
    ahead_bytes_ -= packet.data->size;
    return packet;
  }

  // Reads the file again, and passes over the packets before `serial`.
  void rewind_to(int64_t serial) {
    container_ = std::make_unique<Container>(name_, *options_);
    ahead_.clear();
    ahead_bytes_ = 0;
    while (serial-- > 0 && container_->read()) {
    }
  }

  FrameInfo info_of(int64_t index, int64_t serial, bool is_b_frame = false, bool reorders = false) {
    const int64_t time_ns = timeline_ ? timeline_->take(serial, is_b_frame, reorders)
                                      : std::llround(static_cast<double>(index) * kNsPerSecond / rate_hz_);
    return {.frame_id = static_cast<uint64_t>(index), .capture_ns = time_ns};
  }

  // The matrix takes a stored pixel (x, y) to (a x + c y, b x + d y).
  void turn_by(const int32_t* matrix) {
    const double a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
    constexpr double kTanOfOneDegree = 0.0175;
    if (std::min(std::abs(a), std::abs(b)) > kTanOfOneDegree * std::hypot(a, b) && !options_->keys.keep_orientation) {
      refuse(
          "{} is tagged to be turned by an angle that is no multiple of 90 degrees. Set `video: {{orientation: "
          "stored}}` on the camera, and put the angle into its roll.",
          name_);
    }
    tags_.orientation = std::abs(b) > std::abs(a) ? Orientation{true, c < 0, b < 0} : Orientation{false, a < 0, d < 0};
  }

  std::string frame_name(int64_t index) const { return fmt::format("frame {} of {}", index, name_); }

  void report_end(int64_t delivered) const {
    if (delivered == 0) refuse_damaged("cannot read {}: it is damaged or cut short, and no frame of it decodes", name_);
    if (const std::string why = container_->early_end(); !why.empty()) problems_.report("{} {}", name_, why);
  }

  std::string name_;
  std::unique_ptr<VideoOptions> options_;
  Problems& problems_;
  std::unique_ptr<Container> container_;
  PictureFitter fitter_;
  PictureTags tags_;

 private:
  void read_ahead() {
    constexpr int64_t kMostBytes = int64_t{32} << 20;
    const size_t wanted = container_->has_stamps() && !is_live() ? 64 : 1;
    const size_t known = ahead_.size();
    while (ahead_.size() < wanted && ahead_bytes_ < kMostBytes) {
      std::optional<Packet> packet = container_->read();
      if (!packet) break;
      ahead_bytes_ += packet->data->size;
      ahead_.push_back(std::move(*packet));
    }
    for (size_t i = known; i < ahead_.size(); ++i) {
      const PacketNote& note = ahead_[i].note;
      if (!note.stamp_ns || note.is_hidden || note.serial < stamped_until_) continue;
      if (!timeline_) timeline_.emplace(first_stamp_ns_ = *note.stamp_ns, period_ns(), is_live());
      timeline_->add(note.serial, *note.stamp_ns);
      stamped_until_ = note.serial + 1;
    }
  }

  double rate_hz_;
  std::deque<Packet> ahead_;
  int64_t ahead_bytes_ = 0;
  std::optional<Timeline> timeline_;
  int64_t first_stamp_ns_ = 0;
  int64_t stamped_until_ = 0;
};

// Motion JPEG. Each frame has the bytes that it would have as an image file, and damage stays within it.
class JpegVideo final : public EncodedVideo {
 public:
  using EncodedVideo::EncodedVideo;

  std::optional<Frame> next() override {
    while (const std::optional<Packet> packet = next_packet()) {
      const PacketNote& note = packet->note;
      if (note.is_hidden) continue;
      const FrameInfo info = info_of(note.place, note.serial);
      const std::span<const uint8_t> bytes(packet->data->data, static_cast<size_t>(packet->data->size));
      const std::string name = frame_name(note.place);
      PictureTags tags = tags_;
      if (tags.orientation == Orientation{}) tags.orientation = exif_orientation(bytes);
      try {
        Frame picture = decode_jpeg(bytes, name, [&](Size size) { fitter_.check_size(size, tags, name); });
        picture.info = info;
        ++delivered_;
        return fitter_.fit(std::move(picture), tags, name);
      } catch (const DamagedVideo& error) {
        problems_.report("{}, and is left out", error.what());
      }
    }
    if (!std::exchange(ended_, true) && !options_->stopped()) report_end(delivered_);
    return std::nullopt;
  }

 private:
  int64_t delivered_ = 0;
  bool ended_ = false;
};

// Video whose frames are predicted from others, so that damage spreads up to the next key frame.
//
// A file is decoded on all cores until the first sign of damage. Threads cannot say where that lay, so decoding then
// steps back and goes on without them. What comes out is thus the same on any machine.
class PredictedVideo final : public EncodedVideo {
 public:
  template <typename... Args>
  explicit PredictedVideo(Args&&... args) : EncodedVideo(std::forward<Args>(args)...) {
    fitter_.check_size(container_->size(), tags_, name_);
    decoder_.emplace(*container_->stream().codecpar, container_->is_file(), name_);
    reorders_ = container_->stream().codecpar->video_delay > 0;
  }

  std::optional<Frame> next() override {
    while (!ended_) {
      AvPtr<AVFrame> frame = decoder_->receive();
      const bool is_flawed = frame && (frame->decode_error_flags != 0 || (frame->flags & AV_FRAME_FLAG_CORRUPT) != 0);
      const bool met_damage = decoder_->take_damage() | std::exchange(sent_damage_, false);
      if ((met_damage || is_flawed) && decoder_->has_threads()) {
        go_on_without_threads();
        continue;
      }
      if (met_damage) note_damage(last_sent_);
      // A lost reference may be missed only by a later frame, while those that it has spoilt still wait to be shown.
      if (met_damage && damage_ && reorders_) damage_->first = 0;
      if (is_flawed) note_damage(frame->pts);
      if (frame) {
        if (std::optional<Frame> accepted = accept(std::move(frame))) return accepted;
      } else if (draining_) {
        finish();
      } else {
        feed();
      }
    }
    return std::nullopt;
  }

  // Drops whole groups of pictures undecoded. Where frames are reordered, a packet's place does not tell its frame's.
  void skip_to(int64_t index) override {
    constexpr size_t kMaxHeldPackets = 600;
    while (!reorders_ && held_.size() < kMaxHeldPackets && (held_.empty() || held_.back().note.place < index)) {
      std::optional<Packet> packet = next_packet();
      if (!packet) break;
      if (packet->note.is_key) held_.clear();
      held_.push_back(std::move(*packet));
    }
    skipped_ = true;
  }

 private:
  // Packets from `first` on are in doubt, until a key frame after `last`.
  struct Damage {
    int64_t first, last;
    int key_frames_since = 0;
    std::vector<int64_t> shown;  // The latest serials of the frames that were left out.
  };

  PacketNote& note_of(int64_t serial) { return notes_[static_cast<size_t>(serial) % notes_.size()]; }

  void feed() {
    std::optional<Packet> packet;
    do {
      packet = held_.empty() ? next_packet() : std::move(held_.front());
      if (!held_.empty()) held_.pop_front();
    } while (packet && !can_be_decoded(packet->note));
    draining_ = !packet;
    if (packet) {
      last_sent_ = packet->note.serial;
      note_of(last_sent_) = packet->note;
      sent_damage_ = packet->note.is_damaged;
    }
    decoder_->send(packet ? packet->data.get() : nullptr);
  }

  // A video that begins between key frames lacks what its first frames are predicted from.
  bool can_be_decoded(const PacketNote& note) {
    if (!first_key_ && note.is_key) {
      first_key_ = note;
      restart_from_ = {note.serial, note.serial};
      if (note.place > 0 && !skipped_ && !is_live()) {
        problems_.report("{} begins between key frames: its first {} frames are left out", name_, note.place);
      }
    }
    if (!first_key_) return false;
    // So do those that follow the key frame but are shown before it.
    const bool leads = note.serial > first_key_->serial && note.stamp_ns && note.stamp_ns < first_key_->stamp_ns;
    if (note.serial > first_key_->serial && !leads) first_key_->stamp_ns.reset();
    return !leads || note.is_hidden;
  }

  // From the last key frame but one, since frames just after a key frame may still refer to the group before.
  void go_on_without_threads() {
    decoder_.reset();
    held_.clear();
    rewind_to(restart_from_[0]);
    decoder_.emplace(*container_->stream().codecpar, false, name_);
    catching_up_ = last_shown_ >= 0;
    draining_ = false;
  }

  void note_damage(int64_t serial) {
    if (serial <= known_sound_) return;  // Decoding anew from the middle of a file draws complaints.
    if (!damage_) damage_ = {serial, serial};
    damage_ = {std::min(damage_->first, serial), std::max(damage_->last, serial), 0, std::move(damage_->shown)};
  }

  // An encoder that refreshes the picture a strip at a time has none that is whole until its next key frame.
  bool ends_damage(const PacketNote& note, const AVFrame& frame) {
    if (!note.is_key || note.serial <= damage_->last) return false;
    const bool is_predicted = frame.pict_type == AV_PICTURE_TYPE_P || frame.pict_type == AV_PICTURE_TYPE_B;
    return !is_predicted || ++damage_->key_frames_since == 2;
  }

  std::optional<Frame> accept(AvPtr<AVFrame> frame) {
    const PacketNote note = note_of(frame->pts >= 0 && frame->pts <= last_sent_ ? frame->pts : last_sent_);
    if (catching_up_ && note.serial <= known_sound_) {
      catching_up_ = note.serial != last_shown_;
      return std::nullopt;
    }
    catching_up_ = false;
    if (decoder_->has_threads()) known_sound_ = std::max(known_sound_, note.serial);
    if (note.is_key) restart_from_ = {restart_from_[1], note.serial};
    const bool is_first = std::exchange(last_shown_, note.serial) < 0;
    reorders_ = reorders_ || (decoder_->reorders() && frame->pict_type == AV_PICTURE_TYPE_B);

    const bool is_in_doubt = damage_ && note.serial >= damage_->first;
    const bool recovers = is_in_doubt && ends_damage(note, *frame);
    if (is_in_doubt) lost_packets_ += note.lost_before;
    int64_t index = next_index_;
    if (!reorders_ || is_first || recovers) {
      const auto overtook = [&](int64_t serial) { return serial > note.serial; };
      const int64_t leading = recovers ? std::ranges::count_if(damage_->shown, overtook) : 0;
      index = std::max(index, note.place + leading + lost_packets_);
    }
    next_index_ = index + 1;
    const FrameInfo info = info_of(index, note.serial, frame->pict_type == AV_PICTURE_TYPE_B, reorders_);
    if (recovers) {
      report_damage(fmt::format("up to the key frame {}", index));
    } else if (is_in_doubt) {
      constexpr size_t kMostLeadingFrames = 16;
      if (damage_->shown.size() == kMostLeadingFrames) damage_->shown.erase(damage_->shown.begin());
      damage_->shown.push_back(note.serial);
      return std::nullopt;
    }
    Frame picture = fit(std::move(frame), index);
    picture.info = info;
    first_undelivered_ = next_index_;
    return picture;
  }

  Frame fit(AvPtr<AVFrame> frame, int64_t index) {
    if (const AVFrameSideData* turn = av_frame_get_side_data(frame.get(), AV_FRAME_DATA_DISPLAYMATRIX)) {
      turn_by(reinterpret_cast<const int32_t*>(turn->data));
    }
    tags_.first_field = first_field_of(*frame);
    if (tags_.first_field && options_->keys.deinterlace && !std::exchange(told_of_fields_, true)) {
      log_info("{} is interlaced, so each frame's first field is read; `video: {{deinterlace: false}}` keeps both",
               name_);
    }
    return fitter_.fit(std::shared_ptr<const AVFrame>(std::move(frame)), tags_,
                       first_undelivered_ == 0 ? name_ : frame_name(index));
  }

  void report_damage(std::string_view how_far) {
    problems_.report("{} is damaged near frame {}: frames are left out from there {}", name_, first_undelivered_,
                     how_far);
    damage_.reset();
  }

  void finish() {
    ended_ = true;
    if (options_->stopped()) return;
    if (damage_ && first_undelivered_ > 0) report_damage("to the end");
    report_end(first_undelivered_);
  }

  std::optional<Decoder> decoder_;
  bool reorders_ = false;
  bool told_of_fields_ = false;

  std::deque<Packet> held_;
  bool skipped_ = false;
  std::optional<PacketNote> first_key_;
  std::array<PacketNote, 256> notes_;  // Of the packets that the decoder may have.
  int64_t last_sent_ = 0;
  bool sent_damage_ = false;
  bool draining_ = false;
  bool ended_ = false;

  // All are serials.
  int64_t last_shown_ = -1;
  int64_t known_sound_ = -1;
  std::array<int64_t, 2> restart_from_{};
  bool catching_up_ = false;

  std::optional<Damage> damage_;
  int64_t lost_packets_ = 0;
  int64_t next_index_ = 0;
  int64_t first_undelivered_ = 0;
};

}  // namespace

std::unique_ptr<VideoReader> open_decoded_video(const std::string& name, const VideoOptions& options,
                                                Problems& problems) {
  auto own = std::make_unique<VideoOptions>(options);
  auto container = std::make_unique<Container>(name, *own);
  const AVCodecParameters& codec = *container->stream().codecpar;
  // An interlaced frame is two JPEGs, which FFmpeg weaves together.
  if (codec.codec_id == AV_CODEC_ID_MJPEG && codec.field_order <= AV_FIELD_PROGRESSIVE) {
    return std::make_unique<JpegVideo>(name, std::move(own), std::move(container), problems);
  }
  return std::make_unique<PredictedVideo>(name, std::move(own), std::move(container), problems);
}

}  // namespace camwarp
