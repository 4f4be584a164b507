#include "transforms/cpu/scalers.h"

#include <bit>
#include <cstring>
#include <span>

#include "transforms/cpu/pillow_axis.h"
#include "transforms/cpu/row_filter.h"
#include "transforms/cpu/strips.h"

namespace camwarp::cpu {
namespace {

using PixelColumns = std::array<ChannelColumns, 3>;

// Whether scaled rows of pixels are the tensor's own, and so need no sink.
bool makes_final_rows(const Resize& resize, const PlanInputs& inputs) {
  const TensorFormat& format = inputs.format;
  return format.dtype == DType::kUint8 && is_channels_last(format.layout) && !resize.rotation &&
         resize.placed(format.size).size.width == format.size.width &&
         info_of(inputs.layouts[0].format).channel_count() == 3;
}

// Has `make(out)` write one of them. It may overrun by a block, which the rows still to come overwrite.
template <typename Make>
void write_final_row(std::span<uint8_t> row, int rows_to_come, uint8_t* spare, const Make& make) {
  if (rows_to_come * row.size() >= kFilterBlock) return make(row.data());
  make(spare);
  std::memcpy(row.data(), spare, row.size());
}

// Transposes strips of a frame into columns of R, G and B.
class RgbStrips {
 public:
  using Planes = std::array<PlaneRows, 3>;

  explicit RgbStrips(const PlanInputs& inputs)
      : kernels_(inputs.kernels.strips),
        layout_(inputs.layouts[0]),
        info_(info_of(layout_.format)),
        planes_(layout_.plane_count()),
        gains_(inputs.format.color) {}

  int channels() const { return info_.channel_count(); }
  const FrameLayout& layout() const { return layout_; }
  int chunk_pixels() const { return kChunkBytes / (is_yuv() ? 3 : info_.channels[0].step); }

  // Where transpose() puts up to `pixels`.
  struct Room {
    std::array<size_t, 3> of_plane;
    size_t rgb;
  };
  Room add_room(int pixels, ScratchLayout& scratch) const {
    const size_t even_pixels = pixels + 2;
    Room room = {{}, scratch.add(is_yuv() ? column_bytes(3 * even_pixels) : 0)};
    for (int plane = 0; plane < planes_; ++plane) {
      room.of_plane[plane] = scratch.add(column_bytes(even_pixels * info_.channels[plane].step));
    }
    return room;
  }

  // The first channel of plane n is channel n.
  Planes rows_of(const uint8_t* frame, RowNumbers numbers, int rows_ahead) const {
    Planes planes;
    for (int plane = 0; plane < planes_; ++plane) {
      const int down = info_.subsampling(plane).down;
      RowNumbers own;
      std::ranges::transform(numbers, own.begin(), [&](int32_t row) { return row / down; });
      planes[plane] = {frame, layout_, plane, own, rows_ahead / down};
    }
    return planes;
  }

  PixelColumns transpose(const Planes& planes, Range pixels, const Room& room, const Workspace& work) const {
    if (is_yuv()) pixels = {pixels.first / 2 * 2, (pixels.end + 1) / 2 * 2};
    std::array<int, 3> first_byte{};
    for (int plane = 0; plane < planes_; ++plane) {
      const auto byte_of = [&](int x) { return x / info_.subsampling(plane).across * info_.channels[plane].step; };
      first_byte[plane] = byte_of(pixels.first);
      planes[plane].to_columns(kernels_, {first_byte[plane], byte_of(pixels.end)},
                               work.at<Column>(room.of_plane[plane]));
    }
    PixelColumns columns{};
    for (int c = 0; c < channels(); ++c) {
      const auto [plane, offset, step] = info_.channels[c];
      columns[c] = {work.at<Column>(room.of_plane[plane]), offset - first_byte[plane], step};
    }
    if (!is_yuv()) return columns;
    kernels_.columns_to_rgb(gains_, columns.data(), pixels.first, pixels.end, work.at<Column>(room.rgb));
    for (int c = 0; c < 3; ++c) columns[c] = {work.at<Column>(room.rgb), c - 3 * pixels.first, 3};
    return columns;
  }

 private:
  bool is_yuv() const { return info_.model == ColorModel::kYuv; }

  const StripKernels& kernels_;
  const FrameLayout layout_;
  const PixelFormatInfo& info_;
  const int planes_;
  const ResizeRgbFromYuv gains_;
};

// Narrows a strip of the frame's rows at a time, and makes each output row as soon as its taps are there.
class PillowScaler : public Scaler {
 public:
  PillowScaler(const Resize& resize, const PlanInputs& inputs, ScratchLayout& scratch)
      : kernels_(inputs.kernels.strips),
        strips_(inputs),
        kept_(resize.kept(inputs.format.size)),
        placed_(resize.placed(inputs.format.size)),
        is_final_(makes_final_rows(resize, inputs)),
        is_reversed_(is_final_ && is_bgr(inputs.format.layout)),
        across_({resize.filter, inputs.layouts[0].size.width, resize.scaled_size.width, kept_.x, kept_.size.width},
                resize.flip),
        down_({resize.filter, inputs.layouts[0].size.height, resize.scaled_size.height, kept_.y, kept_.size.height},
              false),
        chunks_(chunks_of(kept_.size.width, strips_.chunk_pixels(),
                          [&](int i) { return Range{across_.first[i], across_.first[i] + across_.taps}; })),
        room_(strips_.add_room(most_inputs_of(chunks_), scratch)),
        row_(scratch.add_padded_rows(inputs.format.size.width, 1)),
        lowest_from_(down_.first) {
    for (int plane = 0; plane < planes_; ++plane) columns_[plane] = scratch.add(column_bytes(row_bytes_));
    // Weights of 0 are trimmed, so an output's first tap may lie above that of the output before it.
    for (size_t i = lowest_from_.size() - 1; i > 0; --i)
      lowest_from_[i - 1] = std::min(down_.first[i - 1], lowest_from_[i]);
    int overlap = 0;
    for (size_t i = 0; i < lowest_from_.size(); ++i) overlap = std::max(overlap, down_.first[i] - lowest_from_[i]);
    const size_t rows = overlap + 2 * down_.pairs + kStripRows;
    // A single plane runs on through the room of all three.
    narrowed_ = scratch.add_padded_rows(row_bytes_, planes_ == 1 ? (rows + 2) / 3 : rows);
  }

  size_t bytes() const override { return across_.bytes() + down_.bytes(); }

  void scale(const uint8_t* frame, int top, int bottom, const Workspace& work, Sink& sink) const override {
    const Rows narrowed = narrowed_.in(work), out = row_.in(work);
    const int last_row = *std::max_element(&down_.first[top], down_.first.data() + bottom) + down_.taps - 1;
    Range held = {lowest_from_[top], lowest_from_[top]};
    for (int y = top; y < bottom; ++y) {
      while (down_.first[y] + down_.taps > held.end) {
        const int keep = std::min(lowest_from_[y], held.end);
        for (int c = 0; c < planes_; ++c) {
          std::memmove(narrowed.at(c), narrowed.at(c, keep - held.first), (held.end - keep) * narrowed.pitch);
        }
        narrow_strip(frame, held.end, last_row, narrowed.from(held.end - keep), work);
        held = {keep, held.end + kStripRows};
      }
      const auto make = [&](int plane, uint8_t* row) {
        kernels_.pillow_down(narrowed.at(plane, down_.first[y] - held.first), narrowed.pitch, down_.from(y), row_bytes_,
                             row);
      };
      if (is_final_) {
        write_final_row({work.tensor + (placed_.y + y) * row_bytes_, row_bytes_}, bottom - 1 - y, out.first,
                        [&](uint8_t* row) { make(0, row); });
      } else {
        for (int c = 0; c < planes_; ++c) make(c, out.at(c) + placed_.x);
        sink.take(y, out, work);
      }
    }
  }

 private:
  void narrow_strip(const uint8_t* frame, int top, int last_row, const Rows& out, const Workspace& work) const {
    RowNumbers numbers;
    for (int i = 0; i < kStripRows; ++i) numbers[i] = std::min(top + i, last_row);
    const RgbStrips::Planes planes = strips_.rows_of(frame, numbers, 0);
    LaterRows next_strip(frame, strips_.layout(), {top + kStripRows, std::min(top + 2 * kStripRows, last_row + 1)},
                         read_, kept_.size.width * strips_.channels());
    Lookahead later{};
    for (const auto& [outputs, pixels] : chunks_) {
      const PixelColumns in = strips_.transpose(planes, pixels, room_, work);
      for (int c = 0; c < strips_.channels(); ++c) {
        Column* columns =
            is_final_ ? work.at<Column>(columns_[0]) + (is_reversed_ ? 2 - c : c) : work.at<Column>(columns_[c]);
        for (int x = outputs.first; x < outputs.end;) {
          const int count = next_strip.take(outputs.end - x, later);
          kernels_.pillow_across(in[c], &across_.first[x], across_.from(x), count, later, columns + x * step_, step_);
          x += count;
        }
      }
    }
    for (int c = 0; c < planes_; ++c) {
      kernels_.to_rows(work.at<Column>(columns_[c]), row_bytes_, out.at(c), out.pitch);
    }
  }

  const StripKernels& kernels_;
  const RgbStrips strips_;
  const Rect kept_, placed_;
  // Final rows are scaled as one plane of pixels, in the tensor's order of channels.
  const bool is_final_, is_reversed_;
  const int planes_ = is_final_ ? 1 : strips_.channels();
  const size_t step_ = is_final_ ? 3 : 1, row_bytes_ = step_ * kept_.size.width;
  const PillowAxis across_, down_;
  const std::vector<Chunk> chunks_;
  const RgbStrips::Room room_;
  const Range read_ = chunks_.front().inputs.joined(chunks_.back().inputs);  // Of a row.
  ScratchRows row_, narrowed_;
  std::array<size_t, 3> columns_{};
  std::vector<int32_t> lowest_from_;  // The first row that this output row or a later one reads.
};

// For frames that need no change of colour, whose rows are read as they lie.
class LinearScaler : public Scaler {
 public:
  LinearScaler(const Resize& resize, const PlanInputs& inputs, ScratchLayout& scratch)
      : placed_(resize.placed(inputs.format.size)),
        is_final_(makes_final_rows(resize, inputs)),
        down_(linear_taps(Axis::kVertical, inputs.layouts[0].size.height, resize.scaled_size.height,
                          resize.kept(inputs.format.size).y, placed_.size.height)),
        filter_(columns_of(resize, inputs), inputs, scratch),
        row_(scratch.add_padded_rows(inputs.format.size.width, 1)) {}

  size_t bytes() const override { return bytes_in(down_) + filter_.bytes(); }

  void scale(const uint8_t* frame, int top, int bottom, const Workspace& work, Sink& sink) const override {
    const Rows row = row_.in(work);
    const size_t row_bytes = 3 * static_cast<size_t>(placed_.size.width);
    for (int y = top; y < bottom; ++y) {
      const auto [samples, weights] = down_[y];
      const TapRows rows = {
          filter_.row(frame, samples[0], 0, work), filter_.row(frame, samples[1], 1, work), {weights[0], weights[1]}};
      const int rows_ahead = down_[std::min(y + kOutputRowsAhead, placed_.size.height - 1)].sample[0] - samples[0];
      if (is_final_) {
        write_final_row({work.tensor + (placed_.y + y) * row_bytes, row_bytes}, bottom - 1 - y, row.first,
                        [&](uint8_t* out) { filter_.filter(&rows, rows_ahead, out); });
      } else {
        filter_.run(&rows, rows_ahead, row.from(0, placed_.x), work);
        sink.take(y, row, work);
      }
    }
  }

 private:
  RowFilter::Columns columns_of(const Resize& resize, const PlanInputs& inputs) const {
    const PixelFormatInfo& info = info_of(inputs.layouts[0].format);
    std::vector<LinearTaps> across =
        linear_taps(Axis::kHorizontal, inputs.layouts[0].size.width, resize.scaled_size.width,
                    resize.kept(inputs.format.size).x, placed_.size.width);
    if (resize.flip) std::ranges::reverse(across);
    RowFilter::Columns columns = {RowFilterKind::kOpenCvLinear, 0, info.channel_count(), 2};
    columns.all.reserve(across.size() * columns.channels * columns.slots);
    for (const auto& [samples, weights] : across) {
      for (int c = 0; c < columns.channels; ++c) {
        const ChannelPlace& place = info.channels[is_final_ && is_bgr(inputs.format.layout) ? 2 - c : c];
        for (const int tap : {0, 1}) {
          columns.all.push_back(
              {{place.offset + samples[tap] * place.step, -1}, std::bit_cast<std::array<uint8_t, 2>>(weights[tap])});
        }
      }
    }
    return columns;
  }

  const Rect placed_;
  const bool is_final_;
  const std::vector<LinearTaps> down_;
  const RowFilter filter_;
  const ScratchRows row_;
};

// Makes a strip of output rows at a time, from the converted strips of their upper and their lower taps.
class YuvLinearScaler : public Scaler {
 public:
  YuvLinearScaler(const Resize& resize, const PlanInputs& inputs, ScratchLayout& scratch)
      : kernels_(inputs.kernels.strips),
        strips_(inputs),
        left_(resize.placed(inputs.format.size).x),
        rows_(scratch.add_padded_rows(inputs.format.size.width, kStripRows)) {
    const Size from = inputs.layouts[0].size, to = resize.scaled_size;
    const Rect kept = resize.kept(inputs.format.size);
    down_ = linear_taps(Axis::kVertical, from.height, to.height, kept.y, kept.size.height);
    // At the sides, where the second sample is not the next one, it weighs 0.
    for (const LinearTaps& taps : linear_taps(Axis::kHorizontal, from.width, to.width, kept.x, kept.size.width)) {
      across_.push_back({taps.sample[0], {taps.weight[0], taps.weight[1]}});
    }
    if (resize.flip) std::ranges::reverse(across_);
    chunks_ = chunks_of(kept.size.width, strips_.chunk_pixels(),
                        [&](int i) { return Range{across_[i].first, std::min(across_[i].first + 2, from.width)}; });
    for (RgbStrips::Room& room : rooms_) room = strips_.add_room(most_inputs_of(chunks_), scratch);
    for (size_t& offset : columns_) offset = scratch.add(column_bytes(kept.size.width));
  }

  size_t bytes() const override { return bytes_in(across_, down_); }

  void scale(const uint8_t* frame, int top, int bottom, const Workspace& work, Sink& sink) const override {
    for (; top < bottom; top += kStripRows) {
      const auto taps_of = [&](int row) { return down_[std::min<size_t>(top + row, down_.size() - 1)]; };
      std::array<RgbStrips::Planes, 2> planes;
      std::array<RowWeights, 2> weights{};
      for (const int tap : {0, 1}) {
        RowNumbers numbers;
        for (int row = 0; row < kStripRows; ++row) {
          numbers[row] = taps_of(row).sample[tap];
          weights[tap].of_lane[row] = taps_of(kernels_.wide_lane(row)).weight[tap];
        }
        planes[tap] = strips_.rows_of(frame, numbers, taps_of(kStripRows).sample[tap] - numbers[0]);
      }
      for (const auto& [outputs, pixels] : chunks_) {
        const PixelColumns upper = strips_.transpose(planes[0], pixels, rooms_[0], work);
        const PixelColumns lower = strips_.transpose(planes[1], pixels, rooms_[1], work);
        for (int c = 0; c < strips_.channels(); ++c) {
          kernels_.linear(std::array{upper[c], lower[c]}.data(), weights.data(), &across_[outputs.first],
                          outputs.count(), work.at<Column>(columns_[c]) + outputs.first);
        }
      }
      const Rows rows = rows_.in(work);
      for (int c = 0; c < strips_.channels(); ++c) {
        kernels_.to_rows(work.at<Column>(columns_[c]), across_.size(), rows.at(c) + left_, rows.pitch);
      }
      for (int row = 0; row < std::min(kStripRows, bottom - top); ++row) sink.take(top + row, rows.from(row), work);
    }
  }

 private:
  const StripKernels& kernels_;
  const RgbStrips strips_;
  const int left_;
  const ScratchRows rows_;
  std::vector<LinearColumn> across_;
  std::vector<LinearTaps> down_;
  std::vector<Chunk> chunks_;
  std::array<RgbStrips::Room, 2> rooms_{};
  std::array<size_t, 3> columns_{};
};

}  // namespace

std::unique_ptr<Scaler> make_scaler(const Resize& resize, const PlanInputs& inputs, ScratchLayout& scratch) {
  if (resize.filter != ResizeFilter::kOpenCvLinear) return std::make_unique<PillowScaler>(resize, inputs, scratch);
  if (info_of(inputs.layouts[0].format).model == ColorModel::kYuv)
    return std::make_unique<YuvLinearScaler>(resize, inputs, scratch);
  return std::make_unique<LinearScaler>(resize, inputs, scratch);
}

}  // namespace camwarp::cpu
