// Runs a SeparableMap, an output row at a time.

#include <cstring>

#include "transforms/cpu/row_filter.h"
#include "transforms/sampling.h"

namespace camwarp::cpu {
namespace {

// Replicating the border is the same as keeping positions inside the picture.
AxisTaps clamped(AxisTaps axis, int samples) {
  for (int32_t& position : axis.positions32) position = std::clamp(position, 0, 32 * (samples - 1));
  return axis;
}

bool is_whole(const AxisTaps& axis) {
  return std::ranges::all_of(axis.positions32, [](int32_t position32) { return (position32 & kFractionMask) == 0; });
}

RowFilter::Columns filter_columns(const AxisTaps& across, const AxisTaps& down, std::span<const ChannelPlace> places) {
  using enum RowFilterKind;
  const Size taps = {across.taps, down.taps};
  const RowFilterKind kind = !is_whole(down) ? kTwoRows : is_whole(across) && taps.area() > 1 ? kBox : kOneRow;
  RowFilter::Columns columns = {
      kind, places[0].plane, static_cast<int>(places.size()), kind == kBox ? (taps.width + 1) / 2 : taps.width, {},
      taps};
  const auto width = static_cast<int>(across.positions32.size() / across.taps);
  columns.all.reserve(width * places.size() * columns.slots);
  for (int x = 0; x < width; ++x) {
    for (const ChannelPlace& place : places) {
      const auto byte_of = [&](int tap) { return place.offset + (across.position32(x, tap) >> 5) * place.step; };
      for (int tap = 0; kind == kBox && tap < taps.width; tap += 2) {
        columns.all.push_back({{byte_of(tap), tap + 1 < taps.width ? byte_of(tap + 1) : -1}});
      }
      for (int tap = 0; kind != kBox && tap < taps.width; ++tap) {
        const auto p = static_cast<uint8_t>(across.position32(x, tap) & kFractionMask);
        columns.all.push_back(
            {{byte_of(tap), p != 0 ? byte_of(tap) + place.step : -1}, {static_cast<uint8_t>(32 - p), p}});
      }
    }
  }
  return columns;
}

class SeparablePlan : public CpuPlan {
 public:
  SeparablePlan(const SeparableMap& map, const PlanInputs& inputs) : CpuPlan(inputs) {
    const CameraChannels camera = camera_channels(layouts_, format_.layout)[0];
    for (const TensorGrid grid : grids_of(format_.layout)) {
      const Recipe recipe(format_.layout, grid, camera.as_rgb);
      Pass pass = {grid, (grid == TensorGrid::kPixels ? map.luma : map.chroma).seen, recipe.change};
      if (pass.seen.size.area() == 0) pass.seen = {};
      for (const GridRead& read : recipe.reads) {
        if (pass.seen.size.area() != 0) add_feeds(pass, read.from_chroma_grid ? map.chroma : map.luma, read, inputs);
      }
      passes_.push_back(std::move(pass));
    }
    row_ = scratch_layout_.add_padded_rows(format_.size.width, 1);
    allocate_scratch();
  }

 private:
  // Neighbouring channels that lie in one plane.
  struct Feed {
    int first_channel;
    AxisTaps rows;
    RowFilter filter;
  };

  // Makes one grid of the tensor. It has no feeds for the chroma of a mono camera.
  struct Pass {
    TensorGrid grid;
    Rect seen;
    ColorChange change;
    std::vector<Feed> feeds;
  };

  void add_feeds(Pass& pass, const SeparableGrid& grid, const GridRead& read, const PlanInputs& inputs) {
    const PixelFormatInfo& info = info_of(layouts_[0].format);
    const int last = std::min(read.end_channel, info.channel_count());
    for (int first = read.first_channel, end = first; first < last; first = end) {
      while (end < last && info.channels[end].plane == info.channels[first].plane) ++end;
      const Size size = ChannelLayout(layouts_[0], first).size;
      const AxisTaps rows = clamped(grid.rows, size.height);
      const auto places = std::span(info.channels).subspan(first, end - first);
      pass.feeds.push_back(
          {first, rows, {filter_columns(clamped(grid.columns, size.width), rows, places), inputs, scratch_layout_}});
    }
  }

  size_t table_bytes() const override {
    size_t bytes = 0;
    for (const Pass& pass : passes_) {
      for (const Feed& feed : pass.feeds) bytes += bytes_in(feed.rows.positions32) + feed.filter.bytes();
    }
    return bytes;
  }

  // Luma and chroma go together, since they may lie in the same lines of memory.
  void run(Frames frames, uint8_t* tensor) override {
    share(format_.size.height, tensor, [&](int first, int end, const Workspace& work) {
      const uint8_t* frame = frames[0].bytes.data();
      for (const Pass& pass : passes_) {
        const int scale = pass.grid == TensorGrid::kPixels ? 1 : 2, top = first / scale, bottom = end / scale;
        writer_.write_blank(pass.grid, top, std::min(bottom, pass.seen.y), work);
        writer_.write_blank(pass.grid, std::max(top, pass.seen.y + pass.seen.size.height), bottom, work);
      }
      for (int y = first; y < end; ++y) {
        run_row(passes_[0], y, frame, work);
        if (passes_.size() > 1 && y % 2 == 1) run_row(passes_[1], y / 2, frame, work);
      }
    });
  }

  void run_row(const Pass& pass, int y, const uint8_t* frame, const Workspace& work) const {
    const auto& [left, top, size] = pass.seen;
    if (y < top || y >= top + size.height) return;
    const Rows row = row_.in(work), picture = row.from(0, left);
    for (const Feed& feed : pass.feeds) run_feed(feed, y - top, size.height, frame, picture, work);
    if (info_of(layouts_[0].format).model == ColorModel::kMono) {
      for (const int c : {1, 2}) {
        if (is_rgb(format_.layout)) std::memcpy(picture.at(c), picture.at(0), size.width);
        if (pass.feeds.empty()) std::memset(picture.at(c), kNoColor, size.width);
      }
    }
    change_color(pass.change, picture, size.width);
    writer_.write_part(pass.grid, y, row, left, left + size.width, work);
  }

  static void run_feed(const Feed& feed, int y, int height, const uint8_t* frame, const Rows& out,
                       const Workspace& work) {
    std::array<TapRows, kMaxTapsPerAxis> rows;
    for (int tap = 0; tap < feed.rows.taps; ++tap) {
      const int32_t y32 = feed.rows.position32(y, tap);
      const int nearer = (y32 + 16) >> 5, rest32 = y32 - 32 * nearer, other = nearer + (rest32 > 0) - (rest32 < 0);
      rows[tap] = {feed.filter.row(frame, nearer, 2 * tap, work),
                   feed.filter.row(frame, other, 2 * tap + 1, work),
                   {static_cast<int16_t>(-2048 * std::abs(rest32))}};
    }
    const int later = std::min(y + kOutputRowsAhead, height - 1);
    const int rows_ahead = (feed.rows.position32(later, 0) >> 5) - (feed.rows.position32(y, 0) >> 5);
    feed.filter.run(rows.data(), rows_ahead, {out.at(feed.first_channel), out.distance}, work);
  }

  std::vector<Pass> passes_;
  ScratchRows row_;
};

}  // namespace

std::unique_ptr<Plan> plan_for(const SeparableMap& map, const PlanInputs& inputs) {
  return std::make_unique<SeparablePlan>(map, inputs);
}

}  // namespace camwarp::cpu
