#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "selfdrive/recordings/video/ffmpeg.h"
#include "selfdrive/recordings/video/video.h"

namespace camwarp {

// What is known of one coded picture.
struct PacketNote {
  int64_t serial = 0;  // Its place among the track's packets.
  int64_t place = 0;   // The same, but not counting hidden ones.
  std::optional<int64_t> stamp_ns;
  bool is_key = false;
  bool is_hidden = false;   // An MP4's edit list has it decoded but not shown.
  bool is_damaged = false;  // The container lost some of it, or what came just before.
  int lost_before = 0;      // Of a bare stream's key frame: how many pictures the group before it seems to lack.
};

struct Packet {
  AvPtr<AVPacket> data;  // Its `pts` is the serial, which a decoder hands on to its frame.
  PacketNote note;
};

// One video track of a file, pipe or URL, as FFmpeg's demuxers read it.
class Container {
 public:
  // Throws DamagedVideo if there is no video, and InputError if the track is in doubt. `options` must outlive it.
  Container(std::string name, const VideoOptions& options);

  // Nothing at the end, or once stopped.
  std::optional<Packet> read();
  // After the end: what shows that it came too soon, as words that follow the name. Empty if nothing does.
  std::string early_end() const;

  const AVStream& stream() const { return *stream_; }
  Size size() const { return {stream_->codecpar->width, stream_->codecpar->height}; }
  double pixel_aspect() const;
  std::optional<double> rate_hz() const;
  std::optional<int64_t> duration_ns() const;
  std::string_view kind() const { return context_->iformat->name; }
  bool has_stamps() const { return has_stamps_; }
  // Its stamps begin where a muxer begins when it is given no clock. Known once a packet has been read.
  bool begins_with_clock() const { return begins_with_clock_; }
  bool is_live() const { return is_live_; }
  bool is_file() const { return file_bytes_.has_value(); }

 private:
  void open(bool is_url, bool exists);
  void choose_track();
  void refuse_other_data() const;
  std::optional<int64_t> to_ns(int64_t stamp) const;
  PacketNote note_of(const AVPacket& packet);
  int count_lost(const AVPacket& packet);

  std::string name_;
  const VideoOptions& options_;
  bool lost_data_ = false;  // Since the last packet.
  LogListener listener_;
  AvPtr<AVFormatContext> context_;
  AVStream* stream_ = nullptr;
  std::optional<int64_t> file_bytes_;
  bool is_live_ = false;
  bool has_stamps_ = false;
  bool stamps_are_dts_ = false;
  bool begins_with_clock_ = false;

  int64_t packets_ = 0;
  int64_t shown_packets_ = 0;
  int64_t end_byte_ = 0;  // Of the last packet.
  int64_t last_dts_ = 0;
  bool ended_ = false;
  std::string read_error_;

  AvPtr<AVCodecParserContext> parser_;
  AvPtr<AVCodecContext> parser_codec_;
  std::vector<int> picture_orders_;  // Since the last key frame.
};

}  // namespace camwarp
