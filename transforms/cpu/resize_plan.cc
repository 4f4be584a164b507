// Runs a Resize: puts the rows that a Scaler makes into the tensor.

#include <cstring>

#include "transforms/cpu/scalers.h"
#include "transforms/cpu/strips.h"

namespace camwarp::cpu {
namespace {

class ResizePlan : public CpuPlan, Scaler::Sink {
 public:
  ResizePlan(const Resize& resize, const PlanInputs& inputs)
      : CpuPlan(inputs),
        placed_(resize.placed(format_.size)),
        rotation_(resize.rotation),
        is_mono_(info_of(layouts_[0].format).model == ColorModel::kMono),
        keeps_picture_(rotation_ || halves_chroma(format_.layout)) {
    if (placed_.size.area() != 0) scaler_ = make_scaler(resize, inputs, scratch_layout_);
    if (keeps_picture_) {
      picture_.resize(3 * placed_.size.area());
      pair_ = scratch_layout_.add_padded_rows(format_.size.width, 2);
    }
    allocate_scratch();
  }

 private:
  size_t table_bytes() const override { return picture_.size() + (scaler_ ? scaler_->bytes() : 0); }

  void run(Frames frames, uint8_t* tensor) override {
    const int height = placed_.size.height, strips = (height + kStripRows - 1) / kStripRows;
    share(std::max(strips, 1), tensor, [&](int first, int end, const Workspace& work) {
      if (scaler_) {
        scaler_->scale(frames[0].bytes.data(), first * kStripRows, std::min(end * kStripRows, height), work, *this);
      }
      if (keeps_picture_ || first != 0) return;
      writer_.write_blank(TensorGrid::kPixels, 0, placed_.y, work);
      writer_.write_blank(TensorGrid::kPixels, placed_.y + height, format_.size.height, work);
    });
    if (!keeps_picture_) return;
    share((format_.size.height + 1) / 2, tensor, [&](int first, int end, const Workspace& work) {
      for (int pair = first; pair < end; ++pair) write_pair(2 * pair, work);
    });
  }

  Rows picture() { return {picture_.data(), static_cast<ptrdiff_t>(placed_.size.area()), placed_.size.width}; }

  void take(int row, const Rows& rows, const Workspace& work) override {
    const Rows shown = rows.from(0, placed_.x);
    const int width = placed_.size.width;
    if (is_mono_) {
      for (const int c : {1, 2}) {
        is_rgb(format_.layout) ? std::memcpy(shown.at(c), shown.at(0), width)
                               : std::memset(shown.at(c), kNoColor, width);
      }
    } else if (!is_rgb(format_.layout)) {
      change_color(ColorChange::kToYuv, shown, width);
    }
    if (keeps_picture_) {
      for (int c = 0; c < 3; ++c) std::memcpy(picture().at(c, row), shown.at(c), width);
    } else {
      writer_.write_part(TensorGrid::kPixels, placed_.y + row, rows, placed_.x, placed_.x + width, work);
    }
  }

  // Two rows of the output, and the chroma that they share.
  void write_pair(int top, const Workspace& work) {
    const Rows rows = pair_.in(work);
    std::array<Range, 2> shown{};
    for (int row = 0; row < std::min(2, format_.size.height - top); ++row) {
      shown[row] = rotation_ ? read_turned(top + row, rows.from(row)) : read_upright(top + row, rows.from(row));
      writer_.write_part(TensorGrid::kPixels, top + row, rows.from(row), shown[row].first, shown[row].end, work);
    }
    if (!halves_chroma(format_.layout)) return;
    for (const int row : {0, 1}) {
      writer_.fill_border(TensorGrid::kHalfChroma, rows.from(row), 0, shown[row].first);
      writer_.fill_border(TensorGrid::kHalfChroma, rows.from(row), shown[row].end, format_.size.width);
    }
    // The means go where luma was.
    const Rows means = {rows.at(0) - rows.pitch, rows.pitch};
    for (const int c : {1, 2}) halve(rows.at(c, 0), rows.at(c, 1), format_.size.width / 2, means.at(c));
    writer_.write_part(TensorGrid::kHalfChroma, top / 2, means, (shown[0].first + 1) / 2, (shown[0].end + 1) / 2, work);
  }

  static void halve(const uint8_t* upper, const uint8_t* lower, size_t count, uint8_t* __restrict out) {
    for (size_t x = 0; x < count; ++x) {
      out[x] = static_cast<uint8_t>((upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2) / 4);
    }
  }

  // Both return the columns that show the picture.
  Range read_upright(int y, const Rows& out) {
    if (y < placed_.y || y >= placed_.y + placed_.size.height) return {0, 0};
    for (int c = 0; c < 3; ++c) std::memcpy(out.at(c) + placed_.x, picture().at(c, y - placed_.y), placed_.size.width);
    return {placed_.x, placed_.x + placed_.size.width};
  }

  Range read_turned(int y, const Rows out) {
    const Rotation rotation = *rotation_;
    const Rect placed = placed_;
    const auto is_shown = [&](int x) {
      const auto [column, row] = rotation.source_of(x, y);
      return column >= placed.x && column < placed.x + placed.size.width && row >= placed.y &&
             row < placed.y + placed.size.height;
    };
    // A straight line crosses a rectangle once.
    Range shown = {0, format_.size.width};
    while (shown.count() > 0 && !is_shown(shown.end - 1)) --shown.end;
    while (shown.count() > 0 && !is_shown(shown.first)) ++shown.first;
    // Places come a block at a time, in a loop that vectorises.
    const Rows in = picture();
    std::array<int32_t, kFilterBlock> places;
    for (int left = shown.first; left < shown.end; left += kFilterBlock) {
      const int count = std::min(kFilterBlock, shown.end - left);
      for (int i = 0; i < count; ++i) {
        const auto [column, row] = rotation.source_of(left + i, y);
        places[i] = (row - placed.y) * placed.size.width + column - placed.x;
      }
      const uint8_t *red = in.at(0), *green = in.at(1), *blue = in.at(2);
      uint8_t *to_red = out.at(0) + left, *to_green = out.at(1) + left, *to_blue = out.at(2) + left;
      for (int i = 0; i < count; ++i) {
        const int32_t place = places[i];
        to_red[i] = red[place], to_green[i] = green[place], to_blue[i] = blue[place];
      }
    }
    return shown;
  }

  const Rect placed_;
  const std::optional<Rotation> rotation_;
  const bool is_mono_;
  // Where an output row needs more than one scaled row, all are made first.
  const bool keeps_picture_;
  std::unique_ptr<Scaler> scaler_;
  std::vector<uint8_t> picture_;
  ScratchRows pair_;
};

}  // namespace

std::unique_ptr<Plan> plan_for(const Resize& resize, const PlanInputs& inputs) {
  return std::make_unique<ResizePlan>(resize, inputs);
}

}  // namespace camwarp::cpu
