#pragma once

// FFmpeg's headers, owners of its objects, and what differs between its versions 4.4 and 8. No header outside this
// folder's own machinery includes it.

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/imgutils.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <array>
#include <cstdarg>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>

#include "selfdrive/recordings/picture.h"

namespace camwarp {

struct AvDeleter {
  void operator()(AVBufferPool* pool) const { av_buffer_pool_uninit(&pool); }
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVCodecParserContext* parser) const { av_parser_close(parser); }
  void operator()(AVFormatContext* input) const { avformat_close_input(&input); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(SwsContext* scaler) const { sws_freeContext(scaler); }
};

template <typename T>
using AvPtr = std::unique_ptr<T, AvDeleter>;

// Takes over what one of FFmpeg's *_alloc functions returned.
template <typename T>
AvPtr<T> av_own(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return AvPtr<T>(object);
}

std::string av_error_text(int code);

// Damage is reported once, in our own words, not for each macroblock.
void silence_ffmpeg();

// Some damage shows only in FFmpeg's log. This is told what a decoder or demuxer logs whose `opaque` points to it, on
// any of their threads, and gets the message's format string. It must outlive them.
class LogListener {
 public:
  explicit LogListener(std::function<void(int level, std::string_view message)> hear);
  LogListener(const LogListener&) = delete;
  ~LogListener();

 private:
  static void dispatch(void* context, int level, const char* message, va_list arguments);

  std::function<void(int, std::string_view)> hear_;
};

AVPixelFormat av_format_of(PixelFormat format);
std::optional<PixelFormat> our_format_of(AVPixelFormat format);
// A palette counts as RGB.
ColorModel model_of(AVPixelFormat format);

// The 3x3 matrix by which players turn the stream's pictures, or null.
const int32_t* display_matrix_of(const AVStream& stream);
int64_t index_entries_of(const AVStream& stream);
// Nothing for a progressive frame.
std::optional<Field> first_field_of(const AVFrame& frame);

}  // namespace camwarp
