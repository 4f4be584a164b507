#include "selfdrive/bridges/gstreamer/sink_stream.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/error.h"

namespace camwarp {
namespace {

// Beside the published ones: for the buffers that a source, a queue or a decoder has in hand.
constexpr int kSlotsUpstream = 10;

struct KnownFormat {
  GstVideoFormat theirs;
  PixelFormat ours;
};

constexpr auto kKnownFormats = std::to_array<KnownFormat>({
    {GST_VIDEO_FORMAT_NV12, PixelFormat::kNv12},
    {GST_VIDEO_FORMAT_NV21, PixelFormat::kNv21},
    {GST_VIDEO_FORMAT_I420, PixelFormat::kI420},
    {GST_VIDEO_FORMAT_UYVY, PixelFormat::kUyvy},
    {GST_VIDEO_FORMAT_YUY2, PixelFormat::kYuyv},
    {GST_VIDEO_FORMAT_RGB, PixelFormat::kRgb},
    {GST_VIDEO_FORMAT_BGR, PixelFormat::kBgr},
    {GST_VIDEO_FORMAT_RGBA, PixelFormat::kRgba},
    {GST_VIDEO_FORMAT_RGBx, PixelFormat::kRgba},
    {GST_VIDEO_FORMAT_BGRA, PixelFormat::kBgra},
    {GST_VIDEO_FORMAT_BGRx, PixelFormat::kBgra},
    {GST_VIDEO_FORMAT_GRAY8, PixelFormat::kMono},
});

GstVideoInfo video_of(const GstCaps* caps) {
  GstVideoInfo video;
  if (gst_video_info_from_caps(&video, caps) == FALSE) refuse("the caps describe no video");
  return video;
}

// Only what the caps say: GstVideoInfo guesses the rest from the height, and the rig knows better.
void set_color(FrameLayout& layout, const GstCaps* caps) {
  const char* text = gst_structure_get_string(gst_caps_get_structure(caps, 0), "colorimetry");
  GstVideoColorimetry stated{};
  if (text == nullptr || gst_video_colorimetry_from_string(&stated, text) == FALSE) return;
  const ColorModel model = info_of(layout.format).model;
  if (model != ColorModel::kYuv) return;
  if (stated.range == GST_VIDEO_COLOR_RANGE_0_255) layout.color_range = ColorRange::kFull;
  if (stated.range == GST_VIDEO_COLOR_RANGE_16_235) layout.color_range = ColorRange::kLimited;
  if (stated.matrix == GST_VIDEO_COLOR_MATRIX_BT601) {
    layout.color_matrix = ColorMatrix::kBt601;
  } else if (stated.matrix == GST_VIDEO_COLOR_MATRIX_BT709) {
    layout.color_matrix = ColorMatrix::kBt709;
  } else if (stated.matrix != GST_VIDEO_COLOR_MATRIX_UNKNOWN && stated.matrix != GST_VIDEO_COLOR_MATRIX_RGB) {
    refuse(
        "the colorimetry {} is neither BT.601 nor BT.709. Put `videoconvert ! video/x-raw,colorimetry=bt709` before "
        "the sink.",
        text);
  }
}

// GStreamer's default layout, which is also that of the pool's buffers.
FrameLayout layout_of(const GstVideoInfo& video, const GstCaps* caps) {
  const auto known = std::ranges::find(kKnownFormats, GST_VIDEO_INFO_FORMAT(&video), &KnownFormat::theirs);
  if (known == kKnownFormats.end()) refuse("camwarp has no format {}", GST_VIDEO_INFO_NAME(&video));
  FrameLayout layout{.size = {video.width, video.height}, .format = known->ours};
  for (int plane = 0; plane < layout.plane_count(); ++plane) {
    layout.planes[static_cast<size_t>(plane)] = {video.offset[plane], static_cast<size_t>(video.stride[plane])};
  }
  layout.check(video.size);
  set_color(layout, caps);
  return layout;
}

class MappedFrame {
 public:
  MappedFrame(GstVideoInfo& video, GstBuffer* buffer) {
    if (gst_video_frame_map(&frame_, &video, buffer, GST_MAP_READ) == FALSE) {
      refuse("a buffer of {} bytes cannot be read as a frame of {}", gst_buffer_get_size(buffer), video.size);
    }
  }
  MappedFrame(const MappedFrame&) = delete;
  ~MappedFrame() { gst_video_frame_unmap(&frame_); }

  const GstVideoFrame& operator*() const { return frame_; }

 private:
  GstVideoFrame frame_{};
};

}  // namespace

std::string sink_formats() {
  std::vector<std::string_view> names;
  names.reserve(kKnownFormats.size());
  for (const KnownFormat& known : kKnownFormats) names.emplace_back(gst_video_format_to_string(known.theirs));
  return fmt::format("{{ {} }}", fmt::join(names, ", "));
}

SinkStream::SinkStream(const SinkSettings& settings, const GstCaps* caps, bool is_live)
    : video_(video_of(caps)),
      layout_(layout_of(video_, caps)),
      most_published_(static_cast<size_t>(settings.slots - 1)),
      slots_(settings.lossless ? nullptr : std::make_shared<Slots>(settings.slots + kSlotsUpstream, video_.size)),
      publisher_(Bus(settings.bus), settings.camera, layout_,
                 {.slots = settings.slots,
                  .lossless = settings.lossless,
                  .replayed = !is_live,
                  .slot_fds = slots_ ? slots_->fds() : std::vector<int>()}) {
  if (slots_) slots_->seal();
  published_.reserve(most_published_ + 1);
}

SinkStream::~SinkStream() {
  while (!published_.empty()) withdraw_oldest();
}

bool SinkStream::publish(GstBuffer* buffer, const FrameInfo& info) {
  const MappedFrame frame(video_, buffer);
  if (!slots_) {
    copy(*frame, publisher_.begin());
    publisher_.publish(info);
    return true;
  }
  std::optional<int> slot = slot_of(*frame);
  const bool copies = !slot;
  if (copies) {
    while (!(slot = slots_->take())) withdraw_oldest();
    copy(*frame, slots_->bytes(*slot));
  }
  publisher_.publish_slot(*slot, info);
  published_.push_back({*slot, {copies ? nullptr : gst_buffer_ref(buffer), {}}});
  if (published_.size() > most_published_) withdraw_oldest();
  return copies;
}

std::optional<int> SinkStream::slot_of(const GstVideoFrame& frame) const {
  const std::optional<int> slot = slots_->slot_at(frame.data[0]);
  // A slot has one stamp, so a frame that is sent twice is copied the second time.
  if (!slot || std::ranges::count(published_, *slot, &Published::slot) > 0) return std::nullopt;
  for (int plane = 0; plane < layout_.plane_count(); ++plane) {
    const auto [offset, stride] = layout_.planes[static_cast<size_t>(plane)];
    if (frame.data[plane] != &slots_->bytes(*slot)[offset] || std::cmp_not_equal(frame.info.stride[plane], stride)) {
      return std::nullopt;
    }
  }
  return slot;
}

void SinkStream::copy(const GstVideoFrame& frame, std::span<uint8_t> slot) const {
  for (int plane = 0; plane < layout_.plane_count(); ++plane) {
    const auto* source = static_cast<const uint8_t*>(frame.data[plane]);
    const ptrdiff_t source_stride = frame.info.stride[plane];
    const auto [offset, stride] = layout_.planes[static_cast<size_t>(plane)];
    const size_t row_bytes = layout_.row_bytes(plane);
    const auto rows = static_cast<size_t>(layout_.rows(plane));
    if (std::cmp_equal(source_stride, stride)) {
      std::memcpy(&slot[offset], source, stride * (rows - 1) + row_bytes);
      continue;
    }
    for (size_t row = 0; row < rows; ++row, source += source_stride) {
      std::memcpy(&slot[offset + row * stride], source, row_bytes);
    }
  }
}

void SinkStream::withdraw_oldest() {
  const Published& oldest = published_.at(0);
  publisher_.withdraw_slot(oldest.slot);
  if (!oldest.buffer) slots_->free(oldest.slot);
  published_.erase(published_.begin());
}

}  // namespace camwarp
