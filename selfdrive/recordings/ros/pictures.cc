#include "selfdrive/recordings/ros/pictures.h"

#include <algorithm>

#include "common/text.h"

namespace camwarp::ros {
namespace {

struct Encoding {
  std::string_view name;
  PixelFormat format;
};

// Not 8UC3 and 8UC4, which do not say where red is.
constexpr auto kEncodings = std::to_array<Encoding>({
    {"rgb8", PixelFormat::kRgb},
    {"bgr8", PixelFormat::kBgr},
    {"rgba8", PixelFormat::kRgba},
    {"bgra8", PixelFormat::kBgra},
    {"mono8", PixelFormat::kMono},
    {"8UC1", PixelFormat::kMono},
    {"yuv422", PixelFormat::kUyvy},
    {"uyvy", PixelFormat::kUyvy},
    {"yuv422_yuy2", PixelFormat::kYuyv},
    {"yuyv", PixelFormat::kYuyv},
    {"nv12", PixelFormat::kNv12},
    {"nv21", PixelFormat::kNv21},
});

PixelFormat format_of(std::string_view encoding) {
  const auto found = std::ranges::find(kEncodings, encoding, &Encoding::name);
  if (found != kEncodings.end()) return found->format;
  const std::string_view advice = encoding.starts_with("bayer") ? "Have image_proc debayer it"
                                                                : "It reads rgb8, bgr8, rgba8, bgra8, mono8, yuv422, "
                                                                  "yuv422_yuy2, nv12 and nv21";
  refuse("camwarp does not read the encoding \"{}\". {}", printable(std::string(encoding.substr(0, 40))), advice);
}

FrameLayout raw_layout(const Picture& image) {
  const PixelFormat format = format_of(image.encoding);
  if (std::min(image.width, image.height) < 1 || std::max(image.width, image.height) > kMaxSidePx) {
    throw BadMessage(
        fmt::format("the image is {}x{}; each side must be 1 to {}", image.width, image.height, kMaxSidePx));
  }
  const Size size{static_cast<int>(image.width), static_cast<int>(image.height)};
  const FrameLayout layout = FrameLayout::packed(size, format, image.step);
  // With a whole row to spare, the rows are not where `step` says.
  if (image.step < layout.row_bytes(0) || image.data.size() < layout.end() || layout.end() > kMaxFrameBytes ||
      image.data.size() - layout.end() >= size_t{2} * image.step - layout.row_bytes(0)) {
    throw BadMessage(fmt::format("{} bytes are not a {}x{} {} image with a step of {}", image.data.size(), image.width,
                                 image.height, image.encoding, image.step));
  }
  return layout;
}

// Whether it says that it is grey. image_transport writes the original's encoding first: "bgr8; jpeg compressed bgr8".
bool check_compressed(const Picture& image) {
  const size_t semicolon = image.encoding.find(';');
  const bool is_grey =
      semicolon != std::string_view::npos && format_of(image.encoding.substr(0, semicolon)) == PixelFormat::kMono;
  // No other decoder is shown bytes from the network.
  const std::string_view bytes(reinterpret_cast<const char*>(image.data.data()), image.data.size());
  if (bytes.starts_with("\xff\xd8") || bytes.starts_with("\x89PNG")) return is_grey;
  const auto says = [&](std::string_view word) { return image.encoding.find(word) != std::string_view::npos; };
  if (says("jpeg") || says("jpg") || says("png")) throw BadMessage("the image is neither JPEG nor PNG");
  refuse("camwarp reads JPEG and PNG, and not the format \"{}\"", printable(std::string(image.encoding.substr(0, 40))));
}

}  // namespace

FrameLayout describe(const Picture& picture) {
  if (!picture.is_compressed) return raw_layout(picture);
  const PixelFormat format = check_compressed(picture) ? PixelFormat::kMono : PixelFormat::kRgb;
  try {
    return decode_image(picture.data, format).layout;
  } catch (const DamagedVideo& damage) {
    throw BadMessage(damage.what());
  }
}

PictureReader::PictureReader(const VideoOptions& options, std::string topic)
    : options_(options), topic_(std::move(topic)), decoder_(options) {}

Frame PictureReader::read(const Picture& picture) {
  if (picture.is_compressed) {
    check_compressed(picture);
    try {
      return decoder_.decode(picture.data, topic_);
    } catch (const DamagedVideo& damage) {
      throw BadMessage(damage.what());
    }
  }
  const Frame frame = Frame::of(picture.data, raw_layout(picture));
  if (frame.layout.size == options_.size) return frame;
  if (!scaler_ || options_.format != frame.layout.format) {
    options_.format = frame.layout.format;
    scaler_.emplace(options_);
  }
  return scaler_->fit(frame, {.color = options_.color}, topic_);
}

}  // namespace camwarp::ros
