#include "transforms/reference.h"

#include <cstring>

#include "transforms/map_sampler.h"
#include "transforms/reference_resize.h"

namespace camwarp {
namespace {

using Frames = std::span<const FrameBuffer>;

// Stores samples one by one. One that shows no picture is std::nullopt.
class TensorWriter {
 public:
  explicit TensorWriter(const TensorFormat& format) : format_(format) {}

  void store(std::span<uint8_t> tensor, int channel, int x, int y, std::optional<uint8_t> byte) const {
    const uint32_t bits = byte ? tables_[channel][*byte] : padding_[channel];
    const size_t size = element_bytes(format_.dtype);
    std::memcpy(&tensor[format_.element_index(channel, x, y) * size], &bits, size);
  }

  void store_rgb(std::span<uint8_t> tensor, int x, int y, const std::optional<Pixel>& rgb) const {
    for (int channel = 0; channel < 3; ++channel) {
      const int color = is_bgr(format_.layout) ? 2 - channel : channel;
      store(tensor, channel, x, y, rgb ? std::optional((*rgb)[color]) : std::nullopt);
    }
  }

 private:
  TensorFormat format_;
  std::array<std::array<uint32_t, 256>, 3> tables_ = format_.tables();
  std::array<uint32_t, 3> padding_ = format_.padding();
};

class MapPlan : public Plan {
 public:
  MapPlan(Map map, std::span<const FrameLayout> layouts, const TensorFormat& format)
      : layouts_(layouts.begin(), layouts.end()), format_(format), sampler_(std::move(map), layouts, format) {}

  void start(Frames frames, std::span<uint8_t> tensor) override {
    check_buffers(layouts_, format_, frames, tensor);
    const bool rgb = is_rgb(format_.layout);
    for (int channel = 0; channel < (rgb ? 1 : format_.channels()); ++channel) {
      const Size grid = channel == 0 ? format_.size : format_.chroma_grid();
      size_t index = 0;
      for (int y = 0; y < grid.height; ++y) {
        for (int x = 0; x < grid.width; ++x, ++index) {
          if (rgb) {
            writer_.store_rgb(tensor, x, y, sampler_.rgb(frames, index));
          } else {
            writer_.store(tensor, channel, x, y, sampler_.yuv(frames, channel, index));
          }
        }
      }
    }
  }

  size_t bytes() const override { return sampler_.bytes(); }

 private:
  std::vector<FrameLayout> layouts_;
  TensorFormat format_;
  MapSampler sampler_;
  TensorWriter writer_{format_};
};

class ResizePlan : public Plan {
 public:
  ResizePlan(const Resize& resize, const FrameLayout& layout, const TensorFormat& format)
      : resize_(resize), layout_(layout), format_(format), scaled_(resize, layout, format) {}

  void start(Frames frames, std::span<uint8_t> tensor) override {
    check_buffers({&layout_, 1}, format_, frames, tensor);
    is_present_ = !frames[0].bytes.empty();
    if (is_present_) scaled_.scale(frames[0].bytes.data());
    for (int y = 0; y < format_.size.height; ++y) {
      for (int x = 0; x < format_.size.width; ++x) {
        if (is_rgb(format_.layout)) {
          writer_.store_rgb(tensor, x, y, rgb(x, y));
        } else {
          writer_.store(tensor, 0, x, y, yuv(0, x, y));
        }
        if (!halves_chroma(format_.layout) || x % 2 != 0 || y % 2 != 0) continue;
        for (const int channel : {1, 2}) writer_.store(tensor, channel, x / 2, y / 2, chroma(channel, x, y));
      }
    }
  }

  size_t bytes() const override { return scaled_.bytes(); }

 private:
  std::optional<Pixel> rgb(int x, int y) const {
    const auto pixel = resize_.scaled_pixel(format_.size, x, y);
    return is_present_ && pixel ? std::optional(scaled_.at((*pixel)[0], (*pixel)[1])) : std::nullopt;
  }

  std::optional<uint8_t> yuv(int channel, int x, int y) const {
    const std::optional<Pixel> pixel = rgb(x, y);
    if (!pixel) return std::nullopt;
    if (info_of(layout_.format).model == ColorModel::kMono) return channel == 0 ? (*pixel)[0] : kNoColor;
    return yuv_from_rgb_((*pixel)[0], (*pixel)[1], (*pixel)[2])[channel];
  }

  // The mean over two by two pixels. It shows a picture if the first of them does.
  std::optional<uint8_t> chroma(int channel, int x, int y) const {
    if (!rgb(x, y)) return std::nullopt;
    int sum = 2;
    for (int i = 0; i < 4; ++i) sum += yuv(channel, x + i % 2, y + i / 2).value_or(format_.border_value[channel]);
    return sum / 4;
  }

  Resize resize_;
  FrameLayout layout_;
  TensorFormat format_;
  ReferenceResize scaled_;
  YuvFromRgb yuv_from_rgb_{format_.color};
  TensorWriter writer_{format_};
  bool is_present_ = false;
};

class ReferenceBackend : public Backend {
 public:
  std::string name() const override { return "reference"; }
  std::string description() const override { return "plain C++"; }

  std::unique_ptr<Plan> make_plan(const Reads& reads, std::span<const FrameLayout> layouts,
                                  const TensorFormat& format) override {
    check_plan_inputs(reads, layouts, format);
    if (const auto* resize = std::get_if<Resize>(&reads)) {
      return std::make_unique<ResizePlan>(*resize, layouts[0], format);
    }
    const auto* separable = std::get_if<SeparableMap>(&reads);
    return std::make_unique<MapPlan>(separable ? expanded(*separable) : std::get<Map>(reads), layouts, format);
  }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace camwarp
