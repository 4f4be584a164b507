#include "selfdrive/pipeline/recolor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "msgs/stream.h"

namespace camwarp {
namespace {

constexpr int kGainShift = 16;
constexpr int kGrey = 128;

int fixed(double gain) { return static_cast<int>(std::lround(gain * (1 << kGainShift))); }

uint8_t to_byte(int sum) {
  return static_cast<uint8_t>(std::clamp((sum + (1 << (kGainShift - 1))) >> kGainShift, 0, 255));
}

// What one step of U (or V) in one standard adds to Y, U and V in another.
struct Gains {
  int y, u, v;
};

Gains chroma_gains(const YuvStandard& from, const YuvStandard& to, double u, double v) {
  const double blue = 2 * (1 - from.kb) * u / from.chroma_span;
  const double red = 2 * (1 - from.kr) * v / from.chroma_span;
  const double green = -(from.kr * red + from.kb * blue) / from.kg;
  const double luma = to.kr * red + to.kg * green + to.kb * blue;
  return {fixed(luma * to.y_span), fixed((blue - luma) / (2 * (1 - to.kb)) * to.chroma_span),
          fixed((red - luma) / (2 * (1 - to.kr)) * to.chroma_span)};
}

void convert(const Frame& frame, ColorSpace from, ColorSpace to, const FrameLayout& layout, std::span<uint8_t> bytes) {
  const YuvStandard source(from), target(to);
  const Gains from_u = chroma_gains(source, target, 1, 0), from_v = chroma_gains(source, target, 0, 1);
  const int luma_gain = fixed(target.y_span / source.y_span);
  const int luma_offset =
      (static_cast<int>(target.y_black) << kGainShift) - luma_gain * static_cast<int>(source.y_black);

  const DmaBufRead reading(frame.buffer.dma_buf_fd);
  const uint8_t* in = frame.buffer.bytes.data();
  uint8_t* out = bytes.data();
  const ChannelLayout in_y(frame.layout, 0), out_y(layout, 0);
  const auto [width, height] = layout.size;
  if (info_of(layout.format).model == ColorModel::kMono) {
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) {
        out[out_y.offset_of(x, y)] = to_byte(luma_gain * in[in_y.offset_of(x, y)] + luma_offset);
      }
    }
    return;
  }

  const ChannelLayout in_u(frame.layout, 1), in_v(frame.layout, 2), out_u(layout, 1), out_v(layout, 2);
  const auto [across, down] = info_of(layout.format).chroma;
  for (int row = 0; row < in_u.size.height; ++row) {
    for (int column = 0; column < in_u.size.width; ++column) {
      const int u = in[in_u.offset_of(column, row)] - kGrey, v = in[in_v.offset_of(column, row)] - kGrey;
      out[out_u.offset_of(column, row)] = to_byte((kGrey << kGainShift) + from_u.u * u + from_v.u * v);
      out[out_v.offset_of(column, row)] = to_byte((kGrey << kGainShift) + from_u.v * u + from_v.v * v);
      const int luma_term = luma_offset + from_u.y * u + from_v.y * v;
      for (int y = row * down; y < std::min((row + 1) * down, height); ++y) {
        for (int x = column * across; x < std::min((column + 1) * across, width); ++x) {
          out[out_y.offset_of(x, y)] = to_byte(luma_gain * in[in_y.offset_of(x, y)] + luma_term);
        }
      }
    }
  }
}

}  // namespace

Frame in_colors(const Frame& frame, ColorSpace from, ColorSpace to) {
  const FrameLayout layout = FrameLayout::packed(frame.layout.size, frame.layout.format);
  std::vector<uint8_t> bytes(layout.end());
  convert(frame, from, to, layout, bytes);
  return Frame::owning(std::move(bytes), layout, frame.info);
}

bool Recolorer::apply(Frame& frame, const Rig& rig, int source) {
  const ColorSpace wanted = rig.cameras[rig.sources[source].cameras.front()].color;
  const ColorSpace stated = {frame.layout.color_matrix.value_or(wanted.matrix),
                             frame.layout.color_range.value_or(wanted.range)};
  frame.layout.color_matrix.reset();
  frame.layout.color_range.reset();
  // Grey and RGB are sampled as they are, whatever the rig's colours.
  if (info_of(frame.layout.format).model != ColorModel::kYuv || stated == wanted) return false;

  const auto unused = std::ranges::find_if(copies_, [](const auto& copy) { return copy.use_count() == 1; });
  const auto copy = unused != copies_.end() ? *unused : copies_.emplace_back(std::make_shared<std::vector<uint8_t>>());
  const FrameLayout layout = FrameLayout::packed(frame.layout.size, frame.layout.format);
  copy->resize(layout.end());
  convert(frame, stated, wanted, layout, *copy);
  frame.layout = layout;
  frame.buffer = {.bytes = *copy, .owner = copy};
  return true;
}

Frame in_rig_colors(Frame frame, const Rig& rig, int source) {
  Recolorer().apply(frame, rig, source);
  return frame;
}

}  // namespace camwarp
