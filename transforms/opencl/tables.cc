#include "transforms/opencl/tables.h"

#include <algorithm>

#include "transforms/opencl/result.h"
#include "transforms/sampling.h"

namespace camwarp::opencl {
namespace {

constexpr uint32_t kUnseenColumn = 1U << 31;

int groups_in(int samples) { return (samples + kLanes - 1) / kLanes; }

Setup::Camera camera_setup(const FrameLayout& layout, Layout output) {
  const CameraChannels camera = camera_channels({&layout, 1}, output).front();
  Setup::Camera setup = {.as_rgb = camera.as_rgb};
  for (size_t c = 0; c < 3; ++c) {
    const ChannelLayout& channel = camera.channels[c];
    const uint32_t byte = info_of(layout.format).channels[c].offset;
    setup.channels[c] = {channel.offset - byte, channel.stride,     channel.step, byte,
                         channel.size.width,    channel.size.height};
  }
  return setup;
}

template <typename Gains>
void set_rgb_from_yuv(Setup& setup, const Gains& gains) {
  setup.y_black = gains.y_black;
  setup.y_gain = gains.y_gain;
  setup.r_from_v = gains.r_from_v;
  setup.g_from_u = gains.g_from_u;
  setup.g_from_v = gains.g_from_v;
  setup.b_from_u = gains.b_from_u;
}

// `scale` output rows make one row of `part`'s grid.
void add_rows(Rows& rows, const Rect& part, int scale = 1) {
  if (part.size.area() == 0) return;
  rows.add(scale * part.y);
  rows.add(scale * (part.y + part.size.height) - 1);
}

void add_separable_grid(Tables& tables, const SeparableGrid& grid, bool chroma) {
  Setup::Grid& setup = tables.setup.grids[chroma];
  const Setup::Channel& channel = tables.setup.cameras[0].channels[chroma];
  auto& [columns, rows, shares] = tables.words;
  setup.taps_across = grid.columns.taps;
  setup.taps_down = grid.rows.taps;
  setup.seen_top = grid.seen.y;
  setup.seen_rows = grid.seen.size.height;
  setup.first_column = static_cast<int32_t>(columns.size() / kLanes);
  setup.first_row = static_cast<int32_t>(rows.size());
  setup.first_share = static_cast<int32_t>(shares.size());

  for (int group = 0; group < setup.groups_in_row; ++group) {
    for (int n = 0; n < kLanes * setup.taps_across; ++n) {
      const int column = kLanes * group + n % kLanes - grid.seen.x;
      if (column < 0 || column >= grid.seen.size.width) {
        columns.push_back(kUnseenColumn);
        continue;
      }
      const SamplePair pair(std::clamp(grid.columns.position32(column, n / kLanes), 0, 32 * (channel.width - 1)),
                            channel.width);
      columns.push_back(pair.first * channel.step << kFractionBits | pair.fraction);
    }
  }
  for (const int32_t position32 : grid.rows.positions32) {
    const int32_t y32 = std::clamp(position32, 0, 32 * (channel.height - 1));
    rows.push_back(y32);
    for (const int row : {y32 >> 5, (y32 + 31) >> 5}) tables.touched[0][chroma].add(row);
  }
  rows.resize(rows.size() + setup.taps_down);  // The last row prefetches for one more.
  const int count = setup.taps_across * setup.taps_down;
  for (int n = 0; n < count; ++n) shares.push_back(even_share(kBlendWeightSum, n, count));
}

// Both add an axis to `words`, and return the samples that it reads.
Rows add_axis(std::vector<uint32_t>& words, const PillowWeights& axis) {
  Rows read;
  for (size_t i = 0; i < axis.first.size(); ++i) {
    const auto weights = std::span(axis.weights).subspan(i * axis.taps, axis.taps);
    words.push_back(axis.first[i]);
    words.insert(words.end(), weights.begin(), weights.end());
    for (const int sample : {axis.first[i], axis.first[i] + axis.taps - 1}) read.add(sample);
  }
  return read;
}

Rows add_axis(std::vector<uint32_t>& words, const std::vector<LinearTaps>& axis) {
  Rows read;
  for (const auto& [samples, weights] : axis) {
    words.insert(words.end(), samples.begin(), samples.end());
    words.insert(words.end(), weights.begin(), weights.end());
    for (const int sample : samples) read.add(sample);
  }
  return read;
}

}  // namespace

Tables::Tables(Program which, std::span<const FrameLayout> layouts, const TensorFormat& format, Rows rows)
    : program(which), made_rows(rows.count() == 0 ? Rows{0, -1} : rows), touched(layouts.size()) {
  const int halving = halves_chroma(format.layout) ? 1 : 0;
  made_rows = {made_rows.first & ~halving, made_rows.last | halving};
  setup.width = format.size.width;
  setup.height = format.size.height;
  setup.layout = static_cast<int32_t>(format.layout);
  setup.is_rgb = is_rgb(format.layout);
  setup.is_wide = Result::is_wide(format);
  set_rgb_from_yuv(setup, RgbFromYuv(format.color));
  const YuvFromRgb to_yuv(format.color);
  for (int c = 0; c < 3; ++c) {
    setup.yuv_from_rgb[c] = {to_yuv.gains[c][0], to_yuv.gains[c][1], to_yuv.gains[c][2], to_yuv.bias[c]};
    setup.padding[c] = Result::padding_code(format, c);
  }
  std::ranges::copy(format.border_yuv(), setup.border_yuv.begin());
  std::ranges::copy(format.border_rgb(), setup.border_rgb.begin());
  std::ranges::copy(format.border_value, setup.border_value.begin());

  bool has_chroma = false;
  for (size_t camera = 0; camera < layouts.size(); ++camera) {
    setup.cameras[camera] = camera_setup(layouts[camera], format.layout);
    setup.has_rgb_camera |= setup.cameras[camera].as_rgb;
    has_chroma |= reads_chroma_grid(layouts[camera].format, format.layout);
  }
  const auto grid = [&](int shift) {
    const int width = format.size.width >> shift;
    return Setup::Grid{width, made_rows.first >> shift, groups_in(width),
                       groups_in(width) * (made_rows.count() >> shift)};
  };
  setup.grids = {grid(0), has_chroma ? grid(halving) : Setup::Grid{}};
}

Rows Tables::touched_rows(size_t camera, const FrameLayout& layout, int plane) const {
  const auto& [luma, chroma] = touched[camera];
  if (layout.plane_count() > 1) return plane == 0 ? luma : chroma;
  return {std::min(luma.first, chroma.first), std::max(luma.last, chroma.last)};
}

Tables make_tables(const SeparableMap& map, std::span<const FrameLayout> layouts, const TensorFormat& format) {
  // The kernel reads samples in pairs.
  if (ChannelLayout(layouts[0], 1).size.width < 2) return make_tables(expanded(map), layouts, format);
  Rows rows;
  add_rows(rows, map.luma.seen);
  if (halves_chroma(format.layout)) add_rows(rows, map.chroma.seen, 2);
  Tables tables(Program::kSeparable, layouts, format, rows);
  add_separable_grid(tables, map.luma, false);
  if (tables.setup.grids[1].groups != 0) add_separable_grid(tables, map.chroma, true);
  return tables;
}

Tables make_tables(const Resize& resize, std::span<const FrameLayout> layouts, const TensorFormat& format) {
  const Rect kept = resize.kept(format.size);
  Rows rows;
  add_rows(rows, resize.rotation ? Rect{0, 0, format.size} : resize.placed(format.size));
  Tables tables(Program::kResize, layouts, format, rows);

  // Every camera is scaled as R, G and B.
  Setup& setup = tables.setup;
  const PixelFormatInfo& info = info_of(layouts[0].format);
  setup.cameras[0] = camera_setup(layouts[0], Layout::kRgbHwc);
  setup.has_rgb_camera = 1;
  if (is_rgb(format.layout)) setup.grids[1] = {};
  const ResizeRgbFromYuv gains(format.color);
  set_rgb_from_yuv(setup, gains);
  setup.y_least = gains.y_least;

  const Size from = layouts[0].size, to = resize.scaled_size;
  const bool is_linear = resize.filter == ResizeFilter::kOpenCvLinear;
  Rows read;
  if (is_linear) {
    add_axis(tables.words[0], linear_taps(Axis::kHorizontal, from.width, to.width, kept.x, kept.size.width));
    read = add_axis(tables.words[1], linear_taps(Axis::kVertical, from.height, to.height, kept.y, kept.size.height));
  } else {
    const PillowWeights across(resize.filter, from.width, to.width, kept.x, kept.size.width);
    const PillowWeights down(resize.filter, from.height, to.height, kept.y, kept.size.height);
    add_axis(tables.words[0], across);
    read = add_axis(tables.words[1], down);
    setup.grids[0].taps_across = across.taps;
    setup.grids[0].taps_down = down.taps;
  }
  tables.touched[0] = {read, {read.first / info.chroma.down, read.count() == 0 ? -1 : read.last / info.chroma.down}};

  constexpr int32_t kOne = 1 << Rotation::kShift;
  const Rotation rotation = resize.rotation.value_or(Rotation{{0, 0}, {kOne, 0}, {0, kOne}});
  setup.resize = {.is_linear = is_linear,
                  .chroma_shift_x = info.chroma.across / 2,
                  .chroma_shift_y = info.chroma.down / 2,
                  .is_mono = info.model == ColorModel::kMono,
                  .kept_width = kept.size.width,
                  .kept_height = kept.size.height,
                  .left = kept.x + resize.offset_x,
                  .top = kept.y + resize.offset_y,
                  .flip = resize.flip,
                  .origin = rotation.origin,
                  .per_column = rotation.per_column,
                  .per_row = rotation.per_row,
                  .first_source_row = read.first,
                  .narrowed_pixels = is_linear ? 0 : kept.size.width * read.count()};
  return tables;
}

}  // namespace camwarp::opencl
