#include "selfdrive/recordings/video/raw_video.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "common/clock.h"
#include "common/error.h"
#include "common/fd.h"

namespace camwarp {
namespace {

std::string lower_extension(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

std::optional<PixelFormat> format_by_extension(const std::filesystem::path& path) {
  const std::string extension = lower_extension(path);
  for (const PixelFormatInfo& row : kPixelFormats) {
    if (extension == fmt::format(".{}", row.name)) return row.format;
  }
  return std::nullopt;
}

// Whether `bytes` begin as a Y4M, PNG, Matroska, MP4, AVI, JPEG or bag file does.
bool has_container_magic(std::span<const uint8_t> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const auto at = [&](size_t offset, std::string_view magic) {
    return offset < text.size() && text.substr(offset).starts_with(magic);
  };
  return at(0, "YUV4MPEG2") || at(0, "\x89PNG\r\n") || at(0, "\x1a\x45\xdf\xa3") || at(4, "ftyp") ||
         at(8, "AVI LIST") || at(6, "JFIF") || at(0, "\x89MCAP") || at(0, "#ROSBAG");
}

class RawVideo final : public VideoReader {
 public:
  RawVideo(const std::string& name, PixelFormat format, const VideoOptions& options)
      : name_(name == "-" ? "standard input" : name),
        options_(options),
        layout_(raw_layout(options.size, format, options.stride)),
        frame_bytes_(raw_frame_bytes(layout_)),
        // Opening a FIFO must not wait for its writer, who may be waiting for another of ours to be opened.
        fd_(name == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                        : ::open(name.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
    struct stat status{};
    if (!fd_ || ::fstat(fd_.get(), &status) != 0) refuse("cannot open {}: {}", name_, std::strerror(errno));
    if (::isatty(fd_.get()) == 1) refuse("{} is a terminal. Pipe raw frames into it.", name_);
    if (!S_ISREG(status.st_mode)) return;
    const auto bytes = static_cast<size_t>(status.st_size - ::lseek(fd_.get(), 0, SEEK_CUR));
    if (bytes == 0 || bytes % frame_bytes_ != 0) refuse_length(bytes);
    frame_count_ = bytes / frame_bytes_;
  }

  std::optional<Frame> next() override {
    std::vector<uint8_t> bytes(frame_bytes_);
    const size_t count = fill(bytes);
    if (options_.stopped() || (count == 0 && index_ > 0)) return std::nullopt;
    if (index_ == 0 && has_container_magic(bytes)) {
      refuse("{} holds an encoded file, not raw frames. Give it by its own name, or as /dev/stdin if it is piped.",
             name_);
    }
    if (count < bytes.size()) refuse_length(static_cast<size_t>(index_) * bytes.size() + count);
    const int64_t index = index_++;
    return Frame::owning(std::move(bytes), layout_,
                         {.frame_id = static_cast<uint64_t>(index), .capture_ns = time_ns(index)});
  }

  std::optional<int64_t> frame_count() const override { return frame_count_; }
  int64_t period_ns() const override { return time_ns(1); }
  bool is_live() const override { return !frame_count_; }

 private:
  int64_t time_ns(int64_t index) const {
    return std::llround(static_cast<double>(index) * kNsPerSecond / options_.rate_hz.value_or(kDefaultRateHz));
  }

  // Fewer bytes than asked for at the end of the input, or once stopped.
  size_t fill(std::span<uint8_t> bytes) {
    constexpr int kStopCheckMs = 100;
    size_t done = 0;
    while (done < bytes.size() && !options_.stopped()) {
      pollfd readable{fd_.get(), POLLIN, 0};
      if (::poll(&readable, 1, kStopCheckMs) <= 0) continue;
      const ssize_t count = ::read(fd_.get(), &bytes[done], bytes.size() - done);
      if (count == 0) break;
      if (count > 0) done += static_cast<size_t>(count);
      if (count < 0 && errno != EINTR && errno != EAGAIN) refuse("cannot read {}: {}", name_, std::strerror(errno));
    }
    return done;
  }

  [[noreturn]] void refuse_length(size_t bytes) const {
    if (bytes == 0) refuse("camera \"{}\": {} is empty", options_.camera, name_);
    refuse(
        "camera \"{}\": {} has {} bytes, which is {} frames of {}x{} {} ({} bytes each) and {} bytes over. It is cut "
        "short, or its frames have another size or format, or padded rows, which need the camera's `stride`.",
        options_.camera, name_, bytes, bytes / frame_bytes_, layout_.size.width, layout_.size.height,
        name_of(layout_.format), frame_bytes_, bytes % frame_bytes_);
  }

  std::string name_;
  VideoOptions options_;
  FrameLayout layout_;
  size_t frame_bytes_;
  UniqueFd fd_;
  std::optional<int64_t> frame_count_;
  int64_t index_ = 0;
};

}  // namespace

std::optional<PixelFormat> raw_format_of(const std::string& name, const VideoOptions& options) {
  if (name == "-") return options.format;
  if (name.find("://") != std::string::npos) return std::nullopt;
  // NV12 is also what a rig means by saying nothing, so only another format settles anything.
  const bool rig_names_format = options.format != PixelFormat::kNv12;
  if (const std::optional<PixelFormat> named = format_by_extension(name)) {
    // People call any 4:2:0 file .nv12, and the wrong reading would only have the wrong colours.
    if (rig_names_format && *named == PixelFormat::kNv12 && same_samples(*named, options.format)) {
      refuse("camera \"{}\" has `format: {}` but {} is named as nv12. End the name in the format that it holds.",
             options.camera, name_of(options.format), name);
    }
    return named;
  }
  if (const std::string extension = lower_extension(name); extension != ".yuv" && extension != ".raw") {
    return std::nullopt;
  }
  if (!rig_names_format) {
    refuse("{} could hold any pixel format. End its name in one of .{}", name, fmt::join(kPixelFormatNames, ", ."));
  }
  return options.format;
}

FrameLayout raw_layout(Size size, PixelFormat format, size_t stride) {
  const FrameLayout layout = FrameLayout::packed(size, format, stride);
  if (layout.planes[0].stride < layout.row_bytes(0)) {
    refuse("the camera's `stride` is {}, but a row of {} pixels in {} has {} bytes", stride, size.width,
           name_of(format), layout.row_bytes(0));
  }
  layout.check(kMaxFrameBytes);
  return layout;
}

size_t raw_frame_bytes(const FrameLayout& layout) {
  const int last = layout.plane_count() - 1;
  return layout.end() + layout.planes[static_cast<size_t>(last)].stride - layout.row_bytes(last);
}

std::unique_ptr<VideoReader> open_raw_video(const std::string& name, const VideoOptions& options) {
  const std::optional<PixelFormat> format = raw_format_of(name, options);
  return format ? std::make_unique<RawVideo>(name, *format, options) : nullptr;
}

}  // namespace camwarp
