#include "selfdrive/recordings/picture.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "transforms/yuv_change.h"

namespace camwarp {
namespace {

constexpr uint8_t kOpaque = 255;

size_t row_offset(const FrameLayout& layout, int plane, int y) {
  const PlaneLayout& where = layout.planes[static_cast<size_t>(plane)];
  return where.offset + static_cast<size_t>(y) * where.stride;
}

// The table's channels, and then alpha, which is the last byte of a four-byte pixel.
std::vector<ChannelLayout> channels_of(const FrameLayout& layout) {
  const PixelFormatInfo& info = info_of(layout.format);
  std::vector<ChannelLayout> channels;
  channels.reserve(4);
  for (int channel = 0; channel < info.channel_count(); ++channel) channels.emplace_back(layout, channel);
  if (info.model == ColorModel::kRgb && channels[0].step == 4) {
    channels.emplace_back(layout, 0).offset = static_cast<uint32_t>(layout.planes[0].offset + 3);
  }
  return channels;
}

void copy_samples(const uint8_t* from, ptrdiff_t from_step, uint8_t* to, ptrdiff_t to_step, int count) {
  if (from_step == 1 && to_step == 1) {
    std::memcpy(to, from, static_cast<size_t>(count));
  } else {
    for (int i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
  }
}

// Calls `convert` with each pixel's three samples, of which grey has three equal ones, and stores what it returns.
template <typename Convert>
Frame map_pixels(const Frame& picture, PixelFormat format, Convert convert) {
  const FrameLayout layout = FrameLayout::packed(picture.layout.size, format);
  std::vector<uint8_t> bytes(layout.end(), kOpaque);
  std::vector<ChannelLayout> from = channels_of(picture.layout), to = channels_of(layout);
  from.resize(3, from[0]);
  to.resize(3, to[0]);
  const Subsampling chroma = info_of(picture.layout.format).chroma;
  const size_t first_step = from[0].step, other_step = from[1].step, out_step = to[0].step;
  const int shift = chroma.across / 2;
  for (int y = 0; y < layout.size.height; ++y) {
    const auto in = [&](int channel, int row) { return &picture.buffer.bytes[from[channel].offset_of(0, row)]; };
    const auto out = [&](int channel) { return &bytes[to[channel].offset_of(0, y)]; };
    const uint8_t *first = in(0, y), *second = in(1, y / chroma.down), *third = in(2, y / chroma.down);
    uint8_t *red = out(0), *green = out(1), *blue = out(2);
    for (size_t x = 0, width = static_cast<size_t>(layout.size.width); x < width; ++x) {
      const size_t other = (x >> shift) * other_step;
      const std::array<uint8_t, 3> pixel = convert(first[x * first_step], second[other], third[other]);
      red[x * out_step] = pixel[0];
      green[x * out_step] = pixel[1];
      blue[x * out_step] = pixel[2];
    }
  }
  return Frame::owning(std::move(bytes), layout, picture.info);
}

constexpr std::array<uint8_t, 3> grey(uint8_t value) { return {value, value, value}; }

}  // namespace

std::vector<uint8_t> packed_bytes(const Frame& frame, PixelFormat format) {
  const FrameLayout target = FrameLayout::packed(frame.layout.size, format);
  std::vector<uint8_t> result(target.end());
  copy_frame(frame.layout, frame.buffer.bytes, target, result);
  return result;
}

void copy_frame(const FrameLayout& from, std::span<const uint8_t> source, const FrameLayout& to,
                std::span<uint8_t> target) {
  if (!same_samples(from.format, to.format) || from.size != to.size) {
    throw std::invalid_argument(fmt::format("cannot copy {}x{} {} to {}x{} {}", from.size.width, from.size.height,
                                            name_of(from.format), to.size.width, to.size.height, name_of(to.format)));
  }
  if (from.format == to.format) {
    for (int plane = 0; plane < from.plane_count(); ++plane) {
      const size_t row_bytes = from.row_bytes(plane);
      for (int y = 0, rows = from.rows(plane); y < rows; ++y) {
        std::memcpy(&target[row_offset(to, plane, y)], &source[row_offset(from, plane, y)], row_bytes);
      }
    }
    return;
  }
  const std::vector<ChannelLayout> ins = channels_of(from), outs = channels_of(to);
  for (size_t channel = 0; channel < outs.size(); ++channel) {
    const ChannelLayout& out = outs[channel];
    const bool has_source = channel < ins.size();
    for (int y = 0; y < out.size.height; ++y) {
      copy_samples(has_source ? &source[ins[channel].offset_of(0, y)] : &kOpaque, has_source ? ins[channel].step : 0,
                   &target[out.offset_of(0, y)], out.step, out.size.width);
    }
  }
}

Frame recolor(const Frame& picture, ColorSpace from, ColorSpace to) {
  const YuvChange change(from, to);
  const FrameLayout layout = FrameLayout::packed(picture.layout.size, picture.layout.format);
  std::vector<uint8_t> bytes(layout.end());
  const std::vector<ChannelLayout> ins = channels_of(picture.layout), outs = channels_of(layout);
  const Subsampling chroma = info_of(layout.format).chroma;
  const size_t luma_step = ins[0].step, chroma_step = ins[1].step;
  const int shift = chroma.across / 2;
  std::vector<int> luma_terms(static_cast<size_t>(ins[1].size.width));
  int* const terms = luma_terms.data();
  const auto in = [&](int channel, int row) { return &picture.buffer.bytes[ins[channel].offset_of(0, row)]; };
  const auto out = [&](int channel, int row) { return &bytes[outs[channel].offset_of(0, row)]; };
  for (int row = 0; row < ins[1].size.height; ++row) {
    const uint8_t *in_u = in(1, row), *in_v = in(2, row);
    uint8_t *out_u = out(1, row), *out_v = out(2, row);
    for (size_t x = 0, width = luma_terms.size(); x < width; ++x) {
      const int u = in_u[x * chroma_step], v = in_v[x * chroma_step];
      out_u[x * chroma_step] = change.u_of(u, v);
      out_v[x * chroma_step] = change.v_of(u, v);
      terms[x] = change.luma_term(u, v);
    }
    for (int y = chroma.down * row; y < std::min(chroma.down * (row + 1), layout.size.height); ++y) {
      const uint8_t* in_y = in(0, y);
      uint8_t* out_y = out(0, y);
      for (size_t x = 0, width = static_cast<size_t>(layout.size.width); x < width; ++x) {
        out_y[x * luma_step] = change.y_of(in_y[x * luma_step], terms[x >> shift]);
      }
    }
  }
  return Frame::owning(std::move(bytes), layout, picture.info);
}

Frame without_yuv(const Frame& picture, ColorSpace color, PixelFormat format) {
  if (same_samples(picture.layout.format, format)) {
    return Frame::owning(packed_bytes(picture, format), FrameLayout::packed(picture.layout.size, format), picture.info);
  }
  const ColorModel from = info_of(picture.layout.format).model;
  if (from == ColorModel::kMono) return map_pixels(picture, format, [](uint8_t y, int, int) { return grey(y); });
  if (from == ColorModel::kRgb) {
    // Pillow's "L".
    const YuvStandard weights({.matrix = ColorMatrix::kBt601});
    const int red = YuvChange::fixed(weights.kr), green = YuvChange::fixed(weights.kg),
              blue = YuvChange::fixed(weights.kb);
    return map_pixels(picture, format,
                      [=](int r, int g, int b) { return grey(YuvChange::to_byte(red * r + green * g + blue * b)); });
  }
  if (format != PixelFormat::kMono) return map_pixels(picture, format, ResizeRgbFromYuv(color));
  const RgbFromYuv rgb(color);
  return map_pixels(picture, format, [rgb](int y, int, int) { return grey(rgb(y, kNoColor, kNoColor)[0]); });
}

bool can_turn(const FrameLayout& layout, Orientation orientation) {
  const auto [across, down] = info_of(layout.format).chroma;
  return layout.size.width % across == 0 && layout.size.height % down == 0 &&
         (across == down || !orientation.transpose);
}

Frame turned(const Frame& picture, Orientation orientation) {
  const FrameLayout layout = FrameLayout::packed(orientation.of(picture.layout.size), picture.layout.format);
  std::vector<uint8_t> bytes(layout.end());
  const std::vector<ChannelLayout> ins = channels_of(picture.layout), outs = channels_of(layout);
  for (size_t channel = 0; channel < outs.size(); ++channel) {
    const ChannelLayout &in = ins[channel], &out = outs[channel];
    // How far the source moves for a step right, and a step down, in the unmirrored result.
    ptrdiff_t right = in.step, down = in.stride;
    if (orientation.transpose) std::swap(right, down);
    const auto [width, height] = out.size;
    for (int y = 0; y < height; ++y) {
      const ptrdiff_t first =
          (orientation.mirror_y ? height - 1 - y : y) * down + (orientation.mirror_x ? width - 1 : 0) * right;
      copy_samples(&picture.buffer.bytes[in.offset + static_cast<size_t>(first)], orientation.mirror_x ? -right : right,
                   &bytes[out.offset_of(0, y)], out.step, width);
    }
  }
  return Frame::owning(std::move(bytes), layout, picture.info);
}

Frame only_field(const Frame& picture, Field field) {
  const FrameLayout layout = FrameLayout::packed(picture.layout.size, picture.layout.format);
  std::vector<uint8_t> bytes = packed_bytes(picture, layout.format);
  for (int plane = 0; plane < layout.plane_count(); ++plane) {
    const int rows = layout.rows(plane);
    const size_t row_bytes = layout.row_bytes(plane);
    for (int y = field == Field::kTop ? 1 : 0; y < rows && rows > 1; y += 2) {
      const uint8_t* above = &bytes[row_offset(layout, plane, y > 0 ? y - 1 : y + 1)];
      const uint8_t* below = &bytes[row_offset(layout, plane, y + 1 < rows ? y + 1 : y - 1)];
      uint8_t* row = &bytes[row_offset(layout, plane, y)];
      for (size_t x = 0; x < row_bytes; ++x) row[x] = static_cast<uint8_t>((above[x] + below[x] + 1) / 2);
    }
  }
  return Frame::owning(std::move(bytes), layout, picture.info);
}

}  // namespace camwarp
