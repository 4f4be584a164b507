#include "transforms/reference.h"

#include <cstring>

#include "transforms/sampling.h"

namespace camwarp {
namespace {

class ReferencePlan : public Plan {
 public:
  ReferencePlan(Map map, std::span<const FrameLayout> layouts, const TensorFormat& format)
      : map_(std::move(map)), layouts_(layouts.begin(), layouts.end()), format_(format) {}

  void start(std::span<const FrameBuffer> frames, std::span<uint8_t> tensor) override {
    check_buffers(layouts_, format_, frames, tensor);
    if (is_rgb(format_.layout)) {
      write_rgb(frames, tensor);
    } else {
      write_yuv(frames, tensor);
    }
  }

  size_t bytes() const override { return map_.bytes(); }

 private:
  static bool is_seen(std::span<const FrameBuffer> frames, uint8_t camera) {
    return camera != kNoCamera && !frames[camera].bytes.empty();
  }

  const GridMap& grid_of(int channel) const { return channel == 0 ? map_.luma : map_.chroma; }

  // Sample `index` of the Y, U or V grid.
  uint8_t sample(std::span<const FrameBuffer> frames, int channel, size_t index) const {
    const auto read = [&](uint8_t camera, int32_t x32, int32_t y32) {
      if (!is_seen(frames, camera)) return border_yuv_[channel];
      return sample_bilinear(frames[camera].bytes.data(), ChannelLayout(layouts_[camera], channel), x32, y32,
                             map_.border, border_yuv_[channel]);
    };
    const GridMap& grid = grid_of(channel);
    const bool blended = !grid.first_tap.empty() && grid.first_tap[index] != grid.first_tap[index + 1];
    if (!blended || !is_seen(frames, grid.camera[index])) {
      return read(grid.camera[index], grid.x32[index], grid.y32[index]);
    }
    int sum = kBlendWeightSum / 2;
    for (size_t i = grid.first_tap[index]; i < grid.first_tap[index + 1]; ++i) {
      const Tap& tap = grid.taps[i];
      sum += tap.weight * read(tap.camera, tap.x32, tap.y32);
    }
    return static_cast<uint8_t>(sum >> kBlendShift);
  }

  void write_yuv(std::span<const FrameBuffer> frames, std::span<uint8_t> tensor) const {
    for (int channel = 0; channel < format_.channels(); ++channel) {
      size_t index = 0;
      for (int y = 0; y < grid_of(channel).size.height; ++y) {
        for (int x = 0; x < grid_of(channel).size.width; ++x, ++index) {
          store(tensor, channel, x, y, sample(frames, channel, index));
        }
      }
    }
  }

  void write_rgb(std::span<const FrameBuffer> frames, std::span<uint8_t> tensor) const {
    const RgbFromYuv rgb_from_yuv(format_.color);
    size_t index = 0;
    for (int y = 0; y < format_.size.height; ++y) {
      for (int x = 0; x < format_.size.width; ++x, ++index) {
        // An unseen pixel gets border_value itself, which a trip through YUV might not give back.
        std::array<uint8_t, 3> pixel = format_.border_value;
        if (is_seen(frames, map_.luma.camera[index])) {
          pixel = rgb_from_yuv(sample(frames, 0, index), sample(frames, 1, index), sample(frames, 2, index));
          if (is_bgr(format_.layout)) std::swap(pixel[0], pixel[2]);
        }
        for (int channel = 0; channel < 3; ++channel) store(tensor, channel, x, y, pixel[channel]);
      }
    }
  }

  void store(std::span<uint8_t> tensor, int channel, int x, int y, uint8_t byte) const {
    const size_t size = element_bytes(format_.dtype);
    std::memcpy(&tensor[format_.element_index(channel, x, y) * size], &tables_[channel][byte], size);
  }

  Map map_;
  std::vector<FrameLayout> layouts_;
  TensorFormat format_;
  std::array<uint8_t, 3> border_yuv_ = format_.border_yuv();
  std::array<std::array<uint32_t, 256>, 3> tables_ = format_.tables();
};

class ReferenceBackend : public Backend {
 public:
  std::string name() const override { return "reference"; }
  std::string description() const override { return "plain C++"; }

  std::unique_ptr<Plan> make_plan(const Map& map, std::span<const FrameLayout> layouts,
                                  const TensorFormat& format) override {
    check_plan_inputs(map, layouts, format);
    return std::make_unique<ReferencePlan>(map, layouts, format);
  }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace camwarp
