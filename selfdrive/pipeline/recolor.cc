#include "selfdrive/pipeline/recolor.h"

#include <algorithm>
#include <array>
#include <span>

#include "msgs/stream.h"
#include "transforms/yuv_change.h"

namespace camwarp {
namespace {

// For a frame that is not an RGB one. Integer arithmetic: the same bytes on every machine.
void convert(const Frame& frame, ColorSpace from, ColorSpace to, const FrameLayout& layout, std::span<uint8_t> bytes) {
  const YuvChange change(from, to);
  const DmaBufRead reading(frame.buffer.dma_buf_fd);
  const uint8_t* in = frame.buffer.bytes.data();
  uint8_t* out = bytes.data();
  const ChannelLayout in_y(frame.layout, 0), out_y(layout, 0);
  const auto [width, height] = layout.size;
  if (info_of(layout.format).model == ColorModel::kMono) {
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) {
        out[out_y.offset_of(x, y)] = change.y_of(in[in_y.offset_of(x, y)], change.luma_term(kNoColor, kNoColor));
      }
    }
    return;
  }

  const ChannelLayout in_u(frame.layout, 1), in_v(frame.layout, 2), out_u(layout, 1), out_v(layout, 2);
  const auto [across, down] = info_of(layout.format).chroma;
  for (int row = 0; row < in_u.size.height; ++row) {
    for (int column = 0; column < in_u.size.width; ++column) {
      const int u = in[in_u.offset_of(column, row)], v = in[in_v.offset_of(column, row)];
      out[out_u.offset_of(column, row)] = change.u_of(u, v);
      out[out_v.offset_of(column, row)] = change.v_of(u, v);
      const int luma_term = change.luma_term(u, v);
      for (int y = row * down; y < std::min((row + 1) * down, height); ++y) {
        for (int x = column * across; x < std::min((column + 1) * across, width); ++x) {
          out[out_y.offset_of(x, y)] = change.y_of(in[in_y.offset_of(x, y)], luma_term);
        }
      }
    }
  }
}

}  // namespace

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
