#include "selfdrive/recordings/v4l2/v4l2_video.h"

#include <cmath>
#include <utility>

#include "common/clock.h"
#include "selfdrive/recordings/v4l2/camera.h"
#include "selfdrive/recordings/video/image.h"

namespace camwarp {
namespace {

constexpr int kBuffers = 4;

VideoOptions in_format_of(const V4l2Mode& mode, VideoOptions options) {
  if (!mode.is_jpeg) options.format = mode.layout.format;
  return options;
}

class V4l2Video final : public VideoReader {
 public:
  V4l2Video(const std::string& device, const VideoOptions& options, Problems& problems)
      : camera_(device, {options.size, options.scale, options.format, options.rate_hz, options.stride}, kBuffers,
                CLOCK_BOOTTIME),
        options_(in_format_of(camera_.mode(), options)),
        problems_(problems),
        decoder_(options_),
        fitter_(options_) {
    log_info("camera \"{}\": {} gives {}", options.camera, device, camera_.mode().describe());
  }

  std::optional<Frame> next() override {
    try {
      for (bool told_of_stall = false; !ended_ && !options_.stopped();) {
        if (const std::optional<V4l2Shot> shot = camera_.next()) {
          std::optional<Frame> frame = copy_of(*shot);
          camera_.give_back(shot->buffer);
          if (frame) return frame;
        } else if (camera_.is_stalled() && !std::exchange(told_of_stall, true)) {
          problems_.report("{} has stalled: it sends no frames", camera_.path());
        }
      }
    } catch (const V4l2Unavailable& failure) {
      problems_.report("{}", failure.what());
      ended_ = true;
    }
    return std::nullopt;
  }

  std::optional<int64_t> frame_count() const override { return std::nullopt; }
  int64_t period_ns() const override {
    return std::llround(kNsPerSecond / camera_.mode().rate_hz.value_or(kDefaultRateHz));
  }
  bool is_live() const override { return true; }

 private:
  std::optional<Frame> copy_of(const V4l2Shot& shot) {
    const V4l2Mode& mode = camera_.mode();
    Frame frame;
    try {
      if (shot.info.incomplete) refuse_damaged("the driver marks it as damaged");
      if (mode.is_jpeg) {
        frame = decoder_.decode(shot.parts[0], camera_.path());
      } else {
        FrameLayout layout = mode.layout;
        const ColorSpace color{std::exchange(layout.color_matrix, {}).value_or(options_.color.matrix),
                               std::exchange(layout.color_range, {}).value_or(options_.color.range)};
        std::vector<uint8_t> bytes(layout.end());
        camera_.copy(shot, bytes);
        frame = fitter_.fit(Frame::owning(std::move(bytes), layout), {.color = color}, camera_.path());
      }
    } catch (const DamagedVideo& damage) {
      problems_.report("frame {} of {} is left out: {}", shot.info.frame_id, camera_.path(), damage.what());
      return std::nullopt;
    }
    frame.info = shot.info;
    return frame;
  }

  V4l2Camera camera_;
  VideoOptions options_;
  Problems& problems_;
  ImageDecoder decoder_;
  PictureFitter fitter_;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<VideoReader> open_v4l2_video(const std::string& device, const VideoOptions& options,
                                             Problems& problems) {
  return std::make_unique<V4l2Video>(device, options, problems);
}

}  // namespace camwarp
