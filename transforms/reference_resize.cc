#include "transforms/reference_resize.h"

#include <algorithm>

namespace camwarp {
namespace {

// Output `i` of an axis whose sample j is `pixel_at(j)`.
template <typename PixelAt>
Pixel weighted(const PillowWeights& axis, int i, const PixelAt& pixel_at) {
  std::array<int, 3> sums{};
  for (int tap = 0; tap < axis.taps; ++tap) {
    const Pixel pixel = pixel_at(axis.first[i] + tap);
    for (int c = 0; c < 3; ++c) sums[c] += axis.weights[static_cast<size_t>(i) * axis.taps + tap] * pixel[c];
  }
  constexpr int kShift = PillowWeights::kShift;
  const auto to_byte = [&](int c) { return clamped_byte((sums[c] + (1 << (kShift - 1))) >> kShift); };
  return {to_byte(0), to_byte(1), to_byte(2)};
}

}  // namespace

ReferenceResize::ReferenceResize(const Resize& resize, const FrameLayout& layout, const TensorFormat& format)
    : kept_(resize.kept(format.size)),
      info_(info_of(layout.format)),
      channels_{{{layout, 0}, {layout, 1}, {layout, 2}}},
      rgb_from_yuv_(format.color),
      scaled_(kept_.size.area()) {
  const Size from = layout.size, to = resize.scaled_size;
  if (resize.filter == ResizeFilter::kOpenCvLinear) {
    linear_across_ = linear_taps(Axis::kHorizontal, from.width, to.width, kept_.x, kept_.size.width);
    linear_down_ = linear_taps(Axis::kVertical, from.height, to.height, kept_.y, kept_.size.height);
  } else {
    across_.emplace(resize.filter, from.width, to.width, kept_.x, kept_.size.width);
    down_.emplace(resize.filter, from.height, to.height, kept_.y, kept_.size.height);
    narrowed_.resize(Size{kept_.size.width, from.height}.area());
  }
}

void ReferenceResize::scale(const uint8_t* frame) { across_ ? scale_as_pillow(frame) : scale_as_opencv(frame); }

// Chroma is repeated, not interpolated.
Pixel ReferenceResize::source_pixel(const uint8_t* frame, int x, int y) const {
  Pixel pixel{};
  for (int c = 0; c < 3; ++c) {
    pixel[c] = frame[channels_[c].offset_of(x / info_.subsampling(c).across, y / info_.subsampling(c).down)];
  }
  return info_.model == ColorModel::kYuv ? rgb_from_yuv_(pixel[0], pixel[1], pixel[2]) : pixel;
}

void ReferenceResize::scale_as_pillow(const uint8_t* frame) {
  const size_t width = kept_.size.width;
  for (int y = 0; y < channels_[0].size.height; ++y) {
    for (int x = 0; x < kept_.size.width; ++x) {
      narrowed_[y * width + x] = weighted(*across_, x, [&](int column) { return source_pixel(frame, column, y); });
    }
  }
  for (int y = 0; y < kept_.size.height; ++y) {
    for (int x = 0; x < kept_.size.width; ++x) {
      scaled_[y * width + x] = weighted(*down_, y, [&](int row) { return narrowed_[row * width + x]; });
    }
  }
}

void ReferenceResize::scale_as_opencv(const uint8_t* frame) {
  Pixel* out = scaled_.data();
  for (const LinearTaps& down : linear_down_) {
    for (const LinearTaps& across : linear_across_) {
      std::array<int, 3> sums = {2, 2, 2};
      for (int row = 0; row < 2; ++row) {
        const Pixel left = source_pixel(frame, across.sample[0], down.sample[row]);
        const Pixel right = source_pixel(frame, across.sample[1], down.sample[row]);
        for (int c = 0; c < 3; ++c) {
          sums[c] += down.weight[row] * ((across.weight[0] * left[c] + across.weight[1] * right[c]) >> 4) >> 16;
        }
      }
      *out++ = {clamped_byte(sums[0] >> 2), clamped_byte(sums[1] >> 2), clamped_byte(sums[2] >> 2)};
    }
  }
}

}  // namespace camwarp
