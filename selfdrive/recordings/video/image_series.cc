#include "selfdrive/recordings/video/image_series.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/clock.h"
#include "selfdrive/recordings/video/image.h"
#include "selfdrive/recordings/video/image_list.h"

namespace camwarp {
namespace {

class ImageSeries final : public VideoReader {
 public:
  ImageSeries(std::vector<ListedImage> images, const VideoOptions& options, Problems& problems)
      : images_(std::move(images)),
        decoder_(options),
        stopped_(options.stopped),
        problems_(problems),
        rate_hz_(options.rate_hz.value_or(kDefaultRateHz)) {
    std::vector<int64_t> steps_ns;
    for (size_t i = 1; i < images_.size(); ++i) steps_ns.push_back(time_ns(images_[i]) - time_ns(images_[i - 1]));
    std::ranges::sort(steps_ns);
    period_ns_ = steps_ns.empty() ? time_ns(1) : steps_ns[(steps_ns.size() - 1) / 2];
    // Now, so that images of the wrong size are refused before anything has started.
    first_ = read();
  }

  std::optional<Frame> next() override { return first_ ? std::exchange(first_, std::nullopt) : read(); }

  std::optional<int64_t> frame_count() const override { return images_.size(); }
  int64_t period_ns() const override { return period_ns_; }
  bool is_live() const override { return false; }
  std::optional<StampedSpan> span() const override {
    constexpr double kLatestS = 1e9;  // Keeps the time from overflowing.
    if (const std::optional<int64_t> first = images_.front().number;
        first && static_cast<double>(*first) < kLatestS * rate_hz_) {
      return StampedSpan{.clock = std::string(StampedSpan::kFrameNumbers),
                         .first_ns = time_ns(*first),
                         .length_ns = time_ns(images_.back()) + period_ns_};
    }
    if (!images_.front().stamp_ns) return std::nullopt;
    return StampedSpan{.clock = "names",
                       .first_ns = *images_.front().stamp_ns,
                       .length_ns = time_ns(images_.back()) + period_ns_,
                       .is_absolute = true};
  }
  std::vector<std::filesystem::path> other_files() const override {
    std::vector<std::filesystem::path> paths;
    for (const ListedImage& image : images_) paths.push_back(image.path);
    return paths;
  }

 private:
  int64_t time_ns(int64_t index) const { return std::llround(static_cast<double>(index) * kNsPerSecond / rate_hz_); }
  int64_t time_ns(const ListedImage& image) const {
    return image.stamp_ns ? *image.stamp_ns - *images_.front().stamp_ns : time_ns(image.index);
  }

  std::optional<Frame> read() {
    while (next_ < images_.size() && !stopped_()) {
      const ListedImage& image = images_[next_];
      if (next_ > 0 && image.index > images_[next_ - 1].index + 1) {
        problems_.report("the numbers of the images skip from {} to {}", images_[next_ - 1].path.string(),
                         image.path.string());
      }
      ++next_;
      try {
        Frame frame = decoder_.load(image.path);
        frame.info = {.frame_id = static_cast<uint64_t>(image.index), .capture_ns = time_ns(image)};
        has_delivered_ = true;
        return frame;
      } catch (const DamagedVideo& error) {
        if (next_ == images_.size() && !has_delivered_) throw;
        problems_.report("{}, and is left out", error.what());
      }
    }
    return std::nullopt;
  }

  std::vector<ListedImage> images_;
  ImageDecoder decoder_;
  std::function<bool()> stopped_;
  Problems& problems_;
  double rate_hz_;
  int64_t period_ns_ = 0;
  size_t next_ = 0;
  bool has_delivered_ = false;
  std::optional<Frame> first_;
};

}  // namespace

std::unique_ptr<VideoReader> open_image_series(std::span<const std::string> names, const VideoOptions& options,
                                               Problems& problems) {
  std::vector<ListedImage> images = list_images(names);
  return images.empty() ? nullptr : std::make_unique<ImageSeries>(std::move(images), options, problems);
}

}  // namespace camwarp
