// Resizes in libyuv, with buffers made beforehand. Its chroma stays at half the resolution that camwarp samples.

#include <libyuv.h>

#include <algorithm>

#include "tools/bench/warp/workbench.h"

namespace camwarp::bench {
namespace {

// libyuv has nothing that adds a bias. Blocks of a fixed length let the compiler use vectors.
#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
void normalize(const uint8_t* __restrict bytes, size_t count, float gain, float bias, float* __restrict out) {
  constexpr size_t kBlock = 32;
  size_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (size_t lane = 0; lane < kBlock; ++lane) out[i + lane] = static_cast<float>(bytes[i + lane]) * gain + bias;
  }
  for (; i < count; ++i) out[i] = static_cast<float>(bytes[i]) * gain + bias;
}

class Resizer {
 public:
  Resizer(const NamedCase& work, bool convert_first)
      : layout_(work.layout),
        format_(work.outputs[0].format),
        placed_(place_image(work.outputs[0].view, layout_.size, format_.size)),
        filter_(work.outputs[0].sampling.interpolation == Interpolation::kArea ? libyuv::kFilterBox
                                                                               : libyuv::kFilterBilinear),
        convert_first_(convert_first),
        large_(FrameLayout::packed(layout_.size).end()),
        small_(3 * placed_.size.area()),
        rgb_(small_.size()),
        planes_(small_.size()) {}

  void operator()(std::span<const FrameBuffer> frames, Tensors& tensors) {
    const bool is_final = format_.dtype == DType::kUint8;
    uint8_t* rgb = is_final ? tensors[0].data() : rgb_.data();
    const uint8_t* frame = frames[0].bytes.data();
    const auto [width, height] = layout_.size;
    if (layout_.format == PixelFormat::kNv12) {
      scale_nv12(frame, rgb);
    } else if (convert_first_) {
      libyuv::UYVYToNV12(frame, 2 * width, large_.data(), width, &large_[layout_.size.area()], width, width, height);
      scale_nv12(large_.data(), rgb);
    } else {
      scale_uyvy(frame, rgb);
    }
    if (!is_final) write_float_planes(reinterpret_cast<float*>(tensors[0].data()));
  }

 private:
  void scale_nv12(const uint8_t* frame, uint8_t* rgb) {
    const Size from = layout_.size, to = placed_.size;
    uint8_t *y = small_.data(), *uv = y + to.area();
    libyuv::NV12Scale(frame, from.width, frame + from.area(), from.width, from.width, from.height, y, to.width, uv,
                      to.width, to.width, to.height, filter_);
    libyuv::NV12ToRAW(y, to.width, uv, to.width, rgb, 3 * to.width, to.width, to.height);
  }

  // Scaled as pairs of bytes, the frame gives the right Y; scaled as fours, the right U and V.
  void scale_uyvy(const uint8_t* frame, uint8_t* rgb) {
    const Size from = layout_.size;
    const auto [width, height] = placed_.size;
    uint8_t *packed = large_.data(), *unused = planes_.data();
    uint8_t *y = small_.data(), *u = y + placed_.size.area(), *v = u + placed_.size.area();
    libyuv::UVScale(frame, 2 * from.width, from.width, from.height, packed, 2 * width, width, height, filter_);
    libyuv::SplitUVPlane(packed, 2 * width, unused, width, y, width, width, height);
    libyuv::ARGBScale(frame, 2 * from.width, from.width / 2, from.height, packed, 2 * width, width / 2, height,
                      filter_);
    libyuv::UYVYToI422(packed, 2 * width, unused, width, u, width, v, width, width, height);
    libyuv::I422ToRAW(y, width, u, width, v, width, rgb, 3 * width, width, height);
  }

  // The picture is as wide as the tensor, with bars above and below.
  void write_float_planes(float* tensor) {
    const auto [width, height] = placed_.size;
    const size_t area = placed_.size.area(), above = static_cast<size_t>(placed_.y) * width;
    libyuv::SplitRGBPlane(rgb_.data(), 3 * width, planes_.data(), width, &planes_[area], width, &planes_[2 * area],
                          width, width, height);
    for (size_t c = 0; c < 3; ++c) {
      const auto gain = static_cast<float>(1 / (format_.normalize.divisor * format_.normalize.std[c]));
      const auto bias = static_cast<float>(-format_.normalize.mean[c] / format_.normalize.std[c]);
      const std::vector<uint8_t>& bar = bars_[c];
      float* plane = tensor + c * format_.size.area();
      normalize(bar.data(), above, gain, bias, plane);
      normalize(&planes_[c * area], area, gain, bias, plane + above);
      normalize(bar.data(), format_.size.area() - above - area, gain, bias, plane + above + area);
    }
  }

  std::vector<uint8_t> bar_of(int channel) const {
    return std::vector(format_.size.area(), format_.border_value[channel]);
  }

  FrameLayout layout_;
  TensorFormat format_;
  Rect placed_;
  libyuv::FilterMode filter_;
  bool convert_first_;
  std::vector<uint8_t> large_, small_, rgb_, planes_;
  std::array<std::vector<uint8_t>, 3> bars_ = {bar_of(0), bar_of(1), bar_of(2)};
};

Method resize(const NamedCase& work, bool convert_first) { return Resizer(work, convert_first); }

const Peer kLibyuv([](Suite& suite) {
  const NamedOutput& output = suite.work().outputs[0];
  if (output.view.type != ViewType::kResize || is_exact_resize(output.sampling.interpolation)) return;
  suite.add_peer("libyuv", resize, false);
  if (suite.work().layout.format == PixelFormat::kUyvy) suite.add_peer("libyuv_through_nv12", resize, true);
});

}  // namespace
}  // namespace camwarp::bench
