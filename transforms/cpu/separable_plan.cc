// Runs a SeparableMap, a strip of output rows at a time.

#include <cstring>

#include "transforms/cpu/strips.h"
#include "transforms/sampling.h"

namespace camwarp::cpu {
namespace {

// Replicating the border is the same as keeping positions inside the picture.
AxisTaps clamped(AxisTaps axis, int samples) {
  for (int32_t& position : axis.positions32) position = std::clamp(position, 0, 32 * (samples - 1));
  return axis;
}

bool has_fraction(int32_t position32) { return (position32 & kFractionMask) != 0; }

class SeparablePlan : public CpuPlan {
 public:
  SeparablePlan(const SeparableMap& map, const PlanInputs& inputs) : CpuPlan(inputs) {
    const CameraChannels camera = camera_channels(layouts_, format_.layout)[0];
    size_t most_bytes = 0;
    for (const TensorGrid grid : grids_of(format_.layout)) {
      const Recipe recipe(format_.layout, grid, camera.as_rgb);
      Pass pass = {grid, (grid == TensorGrid::kPixels ? map.luma : map.chroma).seen, recipe.change};
      if (pass.seen.size.area() == 0) pass.seen = {};
      for (const GridRead& read : recipe.reads) {
        for (int c = read.first_channel; c < read.end_channel; ++c) {
          add_channel(pass, read.from_chroma_grid ? map.chroma : map.luma, c, camera.channels[c]);
        }
      }
      for (Feed& feed : pass.feeds) {
        feed.chunks = chunks_of(pass.seen.size.width, kChunkBytes, [&](int i) { return bytes_read(feed, i); });
        most_bytes = std::max<size_t>(most_bytes, most_inputs_of(feed.chunks));
      }
      for (int top = 0; top < pass.seen.size.height; top += kStripRows) strips_.push_back({passes_.size(), top});
      passes_.push_back(std::move(pass));
    }
    // Luma and chroma may lie in the same lines of memory.
    std::ranges::stable_sort(strips_, {}, [](const Strip& strip) { return strip.top << strip.pass; });

    const size_t width = format_.size.width;
    for (size_t& offset : source_columns_) offset = scratch_layout_.add(column_bytes(most_bytes));
    for (size_t& offset : output_columns_) offset = scratch_layout_.add(column_bytes(width));
    for (size_t& offset : sums_) offset = scratch_layout_.add(has_sums_ ? width * sizeof(AreaSums) : 0);
    rows_ = scratch_layout_.add_padded_rows(width, kStripRows);
    allocate_scratch();
  }

 private:
  struct Channel {
    int index;
    ChannelPlace place;
    AxisTaps columns;
    bool whole_columns;
  };

  // Channels that read the same rows of one plane, and so share their transposition.
  struct Feed {
    int plane;
    AxisTaps rows;
    std::vector<Channel> channels;
    std::vector<Chunk> chunks;
  };

  // Makes one grid of the tensor. It has no feeds for the chroma of a mono camera.
  struct Pass {
    TensorGrid grid;
    Rect seen;
    ColorChange change;
    std::vector<Feed> feeds;
  };

  struct Strip {
    size_t pass;
    int top;  // In what the pass sees.
  };

  void add_channel(Pass& pass, const SeparableGrid& grid, int index, const ChannelLayout& layout) {
    if (layout.step == 0) return;
    const PixelFormatInfo& info = info_of(layouts_[0].format);
    const ChannelPlace place = info.channels[index < info.channel_count() ? index : 0];
    AxisTaps rows = clamped(grid.rows, layout.size.height), columns = clamped(grid.columns, layout.size.width);
    has_sums_ |= rows.taps > 1;
    if (pass.feeds.empty() || pass.feeds.back().plane != place.plane ||
        pass.feeds.back().rows.positions32 != rows.positions32) {
      pass.feeds.push_back({place.plane, std::move(rows)});
    }
    const bool whole_columns = std::ranges::none_of(columns.positions32, has_fraction);
    pass.feeds.back().channels.push_back({index, place, std::move(columns), whole_columns});
  }

  static Range bytes_read(const Feed& feed, int output) {
    Range bytes = Range::none();
    for (const Channel& channel : feed.channels) {
      for (int tap = 0; tap < channel.columns.taps; ++tap) {
        const int left = channel.place.offset + (channel.columns.position32(output, tap) >> 5) * channel.place.step;
        bytes = bytes.joined({left, left + (channel.whole_columns ? 0 : channel.place.step) + 1});
      }
    }
    return bytes;
  }

  size_t table_bytes() const override {
    size_t bytes = 0;
    for (const Pass& pass : passes_) {
      for (const Feed& feed : pass.feeds) {
        bytes += bytes_in(feed.rows.positions32, feed.chunks);
        for (const Channel& channel : feed.channels) bytes += bytes_in(channel.columns.positions32);
      }
    }
    return bytes;
  }

  // The bars above and below the picture are one more task.
  void run(Frames frames, uint8_t* tensor) override {
    const int strips = static_cast<int>(strips_.size());
    share(strips + 1, tensor, [&](int first, int end, const Workspace& work) {
      for (int i = first; i < end; ++i) {
        i < strips ? run_strip(passes_[strips_[i].pass], strips_[i].top, frames[0].bytes.data(), work)
                   : write_bars(work);
      }
    });
  }

  void write_bars(const Workspace& work) const {
    for (const auto& [grid, seen, change, feeds] : passes_) {
      writer_.write_blank(grid, 0, seen.y, work);
      writer_.write_blank(grid, seen.y + seen.size.height, writer_.size_of(grid).height, work);
    }
  }

  void run_strip(const Pass& pass, int top, const uint8_t* frame, const Workspace& work) const {
    const Rect& seen = pass.seen;
    const Rows rows = rows_.in(work), picture = rows.from(0, seen.x);
    for (const Feed& feed : pass.feeds) {
      for (int tap = 0; tap < feed.rows.taps; ++tap) add_row_of_taps(feed, top, seen.size.height, tap, frame, work);
      for (const Channel& channel : feed.channels) {
        kernels_.strips.to_rows(work.at<Column>(output_columns_[channel.index]), seen.size.width,
                                picture.at(channel.index), rows.pitch);
      }
    }
    if (pass.feeds.empty()) std::memset(rows.at(1), kNoColor, 2 * rows.distance);
    for (int row = 0; row < std::min(kStripRows, seen.size.height - top); ++row) {
      change_color(pass.change, picture.from(row), seen.size.width);
      writer_.write_part(pass.grid, seen.y + top + row, rows.from(row), seen.x, seen.x + seen.size.width, work);
    }
  }

  void add_row_of_taps(const Feed& feed, int top, int height, int tap, const uint8_t* frame,
                       const Workspace& work) const {
    const StripKernels& kernels = kernels_.strips;
    const auto y32 = [&](int row, int of_tap) { return feed.rows.position32(std::min(top + row, height - 1), of_tap); };
    RowNumbers upper, lower;
    RowWeights weights;
    for (int row = 0; row < kStripRows; ++row) {
      upper[row] = y32(row, tap) >> 5;
      lower[row] = upper[row] + (has_fraction(y32(row, tap)) ? 1 : 0);
      const int q = y32(kernels.wide_lane(row), tap) & kFractionMask;
      weights.of_lane[row] = static_cast<int16_t>(q << 8 | (32 - q));
    }
    const bool is_last = tap + 1 == feed.rows.taps, two_rows = upper != lower;
    const int rows_ahead = ((is_last ? y32(kStripRows, 0) : y32(0, tap + 1)) >> 5) - upper[0];
    const PlaneRows upper_rows(frame, layouts_[0], feed.plane, upper, rows_ahead);
    const PlaneRows lower_rows(frame, layouts_[0], feed.plane, lower, rows_ahead);

    std::array<AreaRow, 3> areas{};
    for (const Channel& channel : feed.channels) {
      const int taps = channel.columns.taps, all_taps = taps * feed.rows.taps;
      AreaRow& area = areas[channel.index];
      area = {.upper = {work.at<Column>(source_columns_[0]), 0, channel.place.step},
              .lower = {two_rows ? work.at<Column>(source_columns_[1]) : nullptr, 0, channel.place.step},
              .row_weights = &weights,
              .taps = taps,
              .whole_columns = channel.whole_columns,
              .weight = kBlendWeightSum / all_taps,
              .is_first = tap == 0,
              .is_last = is_last};
      for (int i = 0; i < taps; ++i) {
        area.heavier |= (even_share(kBlendWeightSum, tap * taps + i, all_taps) - area.weight) << i;
      }
    }
    for (const auto& [outputs, bytes] : feed.chunks) {
      upper_rows.to_columns(kernels, bytes, work.at<Column>(source_columns_[0]));
      if (two_rows) lower_rows.to_columns(kernels, bytes, work.at<Column>(source_columns_[1]));
      for (const Channel& channel : feed.channels) {
        AreaRow& area = areas[channel.index];
        area.upper.origin = area.lower.origin = channel.place.offset - bytes.first;
        area.x32 = &channel.columns.positions32[static_cast<size_t>(outputs.first) * area.taps];
        kernels.area(area, outputs.count(), work.at<AreaSums>(sums_[channel.index]) + (has_sums_ ? outputs.first : 0),
                     work.at<Column>(output_columns_[channel.index]) + outputs.first);
      }
    }
  }

  std::vector<Pass> passes_;
  std::vector<Strip> strips_;
  bool has_sums_ = false;
  // In scratch memory:
  std::array<size_t, 2> source_columns_{};  // Of the upper and the lower taps.
  std::array<size_t, 3> output_columns_{}, sums_{};
  ScratchRows rows_;
};

}  // namespace

std::unique_ptr<Plan> plan_for(const SeparableMap& map, const PlanInputs& inputs) {
  return std::make_unique<SeparablePlan>(map, inputs);
}

}  // namespace camwarp::cpu
