#include "tools/media/png.h"

#include "common/error.h"
#include "common/files.h"
#include "selfdrive/recordings/video/ffmpeg.h"

namespace camwarp {

void write_png(const std::filesystem::path& path, Size size, std::span<const uint8_t> rgb, FileOptions options) {
  if (rgb.size() != 3 * size.area()) {
    throw std::invalid_argument(fmt::format("{} bytes are not {}x{} RGB", rgb.size(), size.width, size.height));
  }
  AtomicFile file(path, options);

  const auto encoder = av_own(avcodec_alloc_context3(avcodec_find_encoder(AV_CODEC_ID_PNG)));
  const auto frame = av_own(av_frame_alloc());
  frame->width = encoder->width = size.width;
  frame->height = encoder->height = size.height;
  frame->format = encoder->pix_fmt = AV_PIX_FMT_RGB24;
  frame->data[0] = const_cast<uint8_t*>(rgb.data());
  frame->linesize[0] = 3 * size.width;
  encoder->time_base = {1, 1};

  const auto packet = av_own(av_packet_alloc());
  int status = avcodec_open2(encoder.get(), nullptr, nullptr);
  if (status >= 0) status = avcodec_send_frame(encoder.get(), frame.get());
  if (status >= 0) status = avcodec_receive_packet(encoder.get(), packet.get());
  if (status < 0) {
    refuse("cannot write {} as a {}x{} PNG: {}", path.string(), size.width, size.height, av_error_text(status));
  }
  file.append(std::span<const uint8_t>(packet->data, static_cast<size_t>(packet->size)));
  file.commit();
}

bool is_png_name(const std::filesystem::path& path) { return av_match_ext(path.c_str(), "png") != 0; }

}  // namespace camwarp
