#include "selfdrive/recordings/video/jpeg.h"

// clang-format off
#include <cstdio>  // jpeglib.h needs FILE.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <array>
#include <csetjmp>
#include <utility>
#include <vector>

#include "selfdrive/recordings/video/video.h"

#ifndef LIBJPEG_TURBO_VERSION
#error "Other JPEG libraries give other bytes than Pillow's. Build against libjpeg-turbo."
#endif

namespace camwarp {
namespace {

// libjpeg's state, with its errors turned into exceptions.
class Decompressor {
 public:
  explicit Decompressor(std::string_view name) : name_(name) {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = [](j_common_ptr common) { give_up(common); };
    errors_.emit_message = [](j_common_ptr common, int level) {
      if (level < 0 && !is_harmless(*reinterpret_cast<j_decompress_ptr>(common))) give_up(common);
    };
    // Each scan of a progressive file passes over the whole picture, however few bytes it has.
    progress_.progress_monitor = [](j_common_ptr common) {
      constexpr int kMaxScans = 200;
      if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number > kMaxScans)
        ERREXIT(common, JERR_BAD_PROG_SCRIPT);
    };
    run([&] { jpeg_create_decompress(&info); });
    info.progress = &progress_;
  }
  Decompressor(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&info); }

  // An error jumps out of `step`, so nothing in it may have a destructor.
  template <typename Step>
  void run(Step step) {
    if (setjmp(exit_) == 0) return step();  // NOLINT(cert-err52-cpp): exceptions cannot cross a C library.
    if (errors_.msg_code == JWRN_JPEG_EOF) refuse_damaged("{} is cut short", name_);
    std::array<char, JMSG_LENGTH_MAX> text{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), text.data());
    refuse_damaged("{} is damaged or of a kind that cannot be read ({})", name_, text.data());
  }

  jpeg_decompress_struct info{};

 private:
  [[noreturn]] static void give_up(j_common_ptr common) {
    std::longjmp(static_cast<Decompressor*>(common->client_data)->exit_, 1);  // NOLINT(cert-err52-cpp)
  }

  // libjpeg warns where it makes up pixels, but also of some cameras' habits.
  static bool is_harmless(const jpeg_decompress_struct& state) {
    // Many USB cameras pad their data. More than that is left over only when decoding has lost its way.
    constexpr int kMostPaddingBytes = 16;
    switch (state.err->msg_code) {
      case JWRN_EXTRANEOUS_DATA:
        return state.input_scan_number == 0 || state.err->msg_parm.i[0] <= kMostPaddingBytes;
      case JWRN_ADOBE_XFORM:
      case JWRN_JFIF_MAJOR:
      case JWRN_NOT_SEQUENTIAL:
        return true;
      default:
        return false;
    }
  }

  std::string_view name_;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf exit_{};
};

// As Pillow does. JPEG files hold the inks inverted.
void rgb_from_cmyk(std::vector<uint8_t>& bytes) {
  const size_t pixels = bytes.size() / 4;
  for (size_t pixel = 0; pixel < pixels; ++pixel) {
    const int light = bytes[4 * pixel + 3];
    for (size_t c = 0; c < 3; ++c)
      bytes[3 * pixel + c] = static_cast<uint8_t>((bytes[4 * pixel + c] * light + 127) / 255);
  }
  bytes.resize(3 * pixels);
}

}  // namespace

Frame decode_jpeg(std::span<const uint8_t> bytes, std::string_view name, const std::function<void(Size)>& check_size) {
  Decompressor jpeg(name);
  jpeg_decompress_struct& info = jpeg.info;
  jpeg.run([&] {
    jpeg_mem_src(&info, bytes.data(), bytes.size());
    jpeg_read_header(&info, TRUE);
    jpeg_calc_output_dimensions(&info);
  });
  const Size size = {static_cast<int>(info.output_width), static_cast<int>(info.output_height)};
  check_size(size);
  if (info.out_color_space == JCS_UNKNOWN) refuse_damaged("{} is neither grey nor in colour", name);

  const size_t stride = size_t{info.output_width} * static_cast<size_t>(info.output_components);
  std::vector<uint8_t> pixels(stride * info.output_height);
  jpeg.run([&] {
    jpeg_start_decompress(&info);
    while (info.output_scanline < info.output_height) {
      JSAMPROW row = &pixels[stride * info.output_scanline];
      jpeg_read_scanlines(&info, &row, 1);
    }
    jpeg_finish_decompress(&info);
  });
  if (info.out_color_space == JCS_CMYK) rgb_from_cmyk(pixels);
  const bool is_grey = info.out_color_space == JCS_GRAYSCALE;
  return Frame::owning(std::move(pixels), FrameLayout::packed(size, is_grey ? PixelFormat::kMono : PixelFormat::kRgb));
}

}  // namespace camwarp
