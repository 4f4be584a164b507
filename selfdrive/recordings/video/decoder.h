#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "selfdrive/recordings/video/ffmpeg.h"

namespace camwarp {

// One of FFmpeg's video decoders, with all that it notices of damage. It puts the planes of an 8-bit 4:2:0 frame into
// one buffer, as a FrameLayout needs.
class Decoder {
 public:
  // With threads it is several times as fast, but cannot tell which packet was damaged. Throws DamagedVideo.
  Decoder(const AVCodecParameters& parameters, bool with_threads, const std::string& name);

  // Once receive() has given null. Null says that no packet follows.
  void send(const AVPacket* packet);
  // Null when it needs another packet, or has ended.
  AvPtr<AVFrame> receive();
  // Whether it met damage since the last call. Without threads, that lay in the latest packet.
  bool take_damage() { return damaged_.exchange(false); }

  bool has_threads() const { return context_->thread_count != 1; }
  bool reorders() const { return context_->has_b_frames > 0; }

 private:
  // What the codec's `opaque` points to.
  struct Hooks : LogListener {
    using LogListener::LogListener;

    AvPtr<AVBufferPool> pool;
    size_t pool_buffer_bytes = 0;
  };

  static int get_buffer(AVCodecContext* context, AVFrame* frame, int flags);
  bool is_damage(int level, std::string_view message) const;

  AVCodecID codec_id_;
  std::atomic<bool> damaged_ = false;
  std::atomic<bool> at_key_frame_ = false;
  Hooks hooks_;
  AvPtr<AVCodecContext> context_;
};

}  // namespace camwarp
