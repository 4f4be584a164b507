// Runs a PerspectiveMap: finds each band's octets anew for every frame, in two loadings that need no search.

#include <algorithm>
#include <cstring>

#include "transforms/cpu/octet_planner.h"

namespace camwarp::cpu {
namespace {

class PerspectivePlan : public CpuPlan {
 public:
  PerspectivePlan(const PerspectiveMap& map, const PlanInputs& inputs)
      : CpuPlan(inputs), map_(map), camera_(camera_channels(layouts_, format_.layout)[0]) {
    for (const TensorGrid grid : grids_of(format_.layout)) {
      const Recipe recipe(format_.layout, grid, camera_.as_rgb);
      const int width = writer_.size_of(grid).width, rows = grid == TensorGrid::kPixels ? kRows : kRows / 2;
      Pass pass = {grid, rows, recipe.change, scratch_layout_.add_rows(rounded_up(width, kOctet), rows),
                   recipe.change == ColorChange::kNone && writer_.holds_plain_rows(grid) && width % kOctet == 0};
      for (const GridRead& read : recipe.reads) {
        for (const Reader& reader : readers_of(camera_, 0, read, map.border)) {
          pass.feeds.push_back({read.from_chroma_grid ? map_.chroma : map_.luma, reader});
        }
      }
      passes_.push_back(std::move(pass));
    }
    const size_t pitch = rounded_up(format_.size.width, kOctet), octets = pitch / kOctet * kRows + kBatchAlignment;
    for (size_t& offset : samples_) offset = scratch_layout_.add(pitch * sizeof(int32_t));
    for (ListPlace& list : lists_) {
      list = {scratch_layout_.add(octets * sizeof(OctetTaps)), scratch_layout_.add(octets * kOctet * sizeof(uint32_t)),
              scratch_layout_.add(octets * sizeof(uint32_t))};
    }
    allocate_scratch();
  }

 private:
  static constexpr int kRows = 8;

  struct Feed {
    const PerspectiveGrid& grid;
    Reader reader;
  };
  struct Pass {
    TensorGrid grid;
    int band_rows;
    ColorChange change;
    ScratchRows rows;
    bool in_tensor;
    std::vector<Feed> feeds;
  };
  struct ListPlace {
    OctetList in(const Workspace& work) const {
      return {work.at<OctetTaps>(taps), work.at<uint32_t>(offsets), work.at<uint32_t>(destinations), 0};
    }
    size_t taps, offsets, destinations;
  };

  size_t table_bytes() const override { return bytes_in(map_.luma.row_starts, map_.chroma.row_starts); }

  void run(Frames frames, uint8_t* tensor) override {
    share((format_.size.height + kRows - 1) / kRows, tensor, [&](int first, int end, const Workspace& work) {
      for (int band = first; band < end; ++band) {
        for (const Pass& pass : passes_) run_band(pass, band * pass.band_rows, frames[0].bytes.data(), work);
      }
    });
  }

  void run_band(const Pass& pass, int top, const uint8_t* frame, const Workspace& work) const {
    const int count = std::min(pass.band_rows, writer_.size_of(pass.grid).height - top);
    const Rows rows = pass.in_tensor ? writer_.rows_in_tensor(pass.grid, work.tensor).from(top) : pass.rows.in(work);
    for (const Feed& feed : pass.feeds)
      run_feed(feed, top, {writer_.size_of(pass.grid).width, count}, frame, rows, work);
    change_color(pass.change, rows, rows.pitch * count);
    for (int row = 0; !pass.in_tensor && row < count; ++row) writer_.write(pass.grid, top + row, rows.from(row), work);
  }

  void run_feed(const Feed& feed, int top, Size size, const uint8_t* frame, const Rows& rows,
                const Workspace& work) const {
    const Reader& reader = feed.reader;
    const auto [width, count] = size;
    if (reader.limits.step == 0) return fill_missing_chroma(feed, top, size, frame, rows);
    PerspectiveOctets octets = {lists_[0].in(work), lists_[1].in(work), lists_[2].in(work)};
    for (int row = 0; row < count; ++row) {
      kernels_.project({reader.limits, feed.grid.row(top + row), frame, static_cast<uint32_t>(row * rows.pitch), width,
                        static_cast<int>(rows.pitch), work.at<int32_t>(samples_[0]), work.at<int32_t>(samples_[1])},
                       octets);
    }
    sample(octets.wide, kWide, reader, frame, rows);
    sample(octets.gathered, gathered_loading(reader.limits.sample_bytes), reader, frame, rows);

    for (const uint32_t destination : std::span(octets.left_over.destinations, octets.left_over.count)) {
      sample_singly(feed, top, destination, frame, rows);
    }
  }

  // A grey camera's chroma is the same everywhere, unless a coloured border shows.
  void fill_missing_chroma(const Feed& feed, int top, Size size, const uint8_t* frame, const Rows& rows) const {
    const auto channels = std::span(feed.reader.channels).first(feed.reader.channel_count);
    if (map_.border != Border::kConstant ||
        std::ranges::all_of(channels, [&](uint8_t c) { return border_[c] == kNoColor; })) {
      for (const uint8_t c : channels) std::memset(rows.at(c), kNoColor, rows.pitch * size.height);
      return;
    }
    for (int row = 0; row < size.height; ++row) {
      for (int left = 0; left < size.width; left += kOctet)
        sample_singly(feed, top, row * rows.pitch + left, frame, rows);
    }
  }

  void sample_singly(const Feed& feed, int top, size_t destination, const uint8_t* frame, const Rows& rows) const {
    const PerspectiveRow row = feed.grid.row(top + static_cast<int>(destination / rows.pitch));
    const auto left = static_cast<int>(destination % rows.pitch);
    const auto channels = std::span(feed.reader.channels).first(feed.reader.channel_count);
    // An octet lies on a straight line, but for rounding. A row's last one may not, since it may pass the row's end.
    constexpr int32_t kRounding32 = 32;
    const auto sides_at = [&](int x) {
      const auto [x32, y32] = row.position32(x);
      return sides_beyond(x32, y32, feed.reader.size, kRounding32);
    };
    if (map_.border == Border::kConstant && left + kOctet < rows.pitch &&
        (sides_at(left) & sides_at(left + kOctet - 1)) != 0) {
      for (const uint8_t c : channels) std::memset(rows.at(c) + destination, border_[c], kOctet);
      return;
    }
    for (int i = 0; i < kOctet; ++i) {
      const auto [x32, y32] = row.position32(left + i);
      for (const uint8_t c : channels) {
        rows.at(c)[destination + i] = sample_bilinear(frame, camera_.channels[c], x32, y32, map_.border, border_[c]);
      }
    }
  }

  void sample(OctetList list, int loading, const Reader& reader, const uint8_t* frame, const Rows& rows) const {
    const size_t offsets = kLoadings[loading].offsets;
    for (; list.count % kBatchAlignment != 0; ++list.count) {
      list.taps[list.count] = list.taps[0];
      list.destinations[list.count] = list.destinations[0];
      std::copy_n(list.offsets, offsets, list.offsets + list.count * offsets);
    }
    BatchArgs args{frame,
                   reader.limits.stride,
                   static_cast<int>(reader.limits.step),
                   reader.gap,
                   list.taps,
                   list.offsets,
                   list.destinations,
                   list.count};
    for (int i = 0; i < reader.channel_count; ++i) args.out[i] = rows.at(reader.channels[i]);
    kernels_.sample(args, loading, reader.channel_count);
  }

  const PerspectiveMap map_;
  const CameraChannels camera_;
  const Pixel border_ = camera_.as_rgb ? format_.border_rgb() : format_.border_yuv();
  std::vector<Pass> passes_;
  // In scratch memory:
  std::array<size_t, 2> samples_{};
  std::array<ListPlace, 3> lists_{};
};

}  // namespace

std::unique_ptr<Plan> plan_for(const PerspectiveMap& map, const PlanInputs& inputs) {
  return std::make_unique<PerspectivePlan>(map, inputs);
}

}  // namespace camwarp::cpu
