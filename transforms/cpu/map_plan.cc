// Runs a Map, a band of rows at a time.

#include <cstring>
#include <optional>

#include "transforms/cpu/memory_access.h"
#include "transforms/cpu/octet_planner.h"
#include "transforms/cpu/prefetch_planner.h"
#include "transforms/map_sampler.h"

namespace camwarp::cpu {
namespace {

// Taller bands make longer batches, but the first band waits for all its lines, so there should be many; and a band
// should stay in cache.
int band_rows_for(Size size) { return size.height < 256 ? 8 : size.height < 512 || size.width > 1024 ? 16 : 32; }

// Neighbouring samples of one camera, or of none, in one of a band's rows.
struct Span {
  int row, left, right;
  uint8_t camera;
};

ByBand<Span> spans_of(const GridMap& grid, int band_rows) {
  ByBand<Span> spans;
  const auto [width, height] = grid.size;
  for (int y = 0; y < height; ++y) {
    const uint8_t* cameras = &grid.camera[static_cast<size_t>(y) * width];
    for (int left = 0, right = 1; left < width; left = right++) {
      while (right + kOctet <= width && std::memcmp(cameras + right - 1, cameras + right, kOctet) == 0) right += kOctet;
      while (right < width && cameras[right] == cameras[left]) ++right;
      spans.all.push_back({y % band_rows, left, right, cameras[left]});
    }
    if ((y + 1) % band_rows == 0 || y + 1 == height) spans.end_band();
  }
  return spans;
}

void append_sample(const GridMap& from, size_t index, GridMap& to) {
  if (to.first_tap.empty()) to.first_tap.push_back(0);
  to.camera.push_back(from.camera[index]);
  to.x32.push_back(from.x32[index]);
  to.y32.push_back(from.y32[index]);
  std::ranges::copy(from.taps_of(index), std::back_inserter(to.taps));
  to.first_tap.push_back(static_cast<uint32_t>(to.taps.size()));
}

class MapPlan : public CpuPlan {
 public:
  MapPlan(const Map& map, const PlanInputs& inputs)
      : CpuPlan(inputs), cameras_(camera_channels(layouts_, format_.layout)), border_(map.border) {
    const bool first_as_rgb = cameras_[0].as_rgb;
    const bool one_model = std::ranges::all_of(cameras_, [&](const auto& one) { return one.as_rgb == first_as_rgb; });
    for (const TensorGrid grid : grids_of(format_.layout)) {
      Pass& pass = passes_.emplace_back(Pass{grid, grid == TensorGrid::kPixels ? band_rows_ : band_rows_ / 2});
      pass.spans = spans_of(own_grid(pass, map), pass.band_rows);
      one_model ? add_part(pass, map, first_as_rgb) : add_both_models(pass, map);
      pass.in_tensor = one_model && pass.parts[0].change == ColorChange::kNone && writer_.holds_plain_rows(grid) &&
                       writer_.size_of(grid).width % kOctet == 0;
    }
    layers_ = scratch_layout_.add_rows(layer_bytes_, 1);
    allocate_scratch();
  }

 private:
  // The samples of a pass whose cameras are all read as R, G and B, or all as Y, U and V.
  struct Part {
    Pixel border;
    ColorChange change;
    ScratchRows rows;
    std::vector<OctetPlan> grids;
    ByBand<Span> chroma_spans;  // If the change is to RGB.
  };

  // Makes one grid of the tensor.
  struct Pass {
    TensorGrid grid;
    int band_rows;
    bool in_tensor = false;
    ByBand<Span> spans;
    std::vector<Part> parts;

    // With cameras of both colour models: where the second part's samples lie, and the seams that blend the two.
    struct SeamSample {
      int row, x;
    };
    ByBand<Span> second_spans;
    ByBand<SeamSample> seam;
    std::optional<MapSampler> seam_sampler;  // Its samples are those of `seam`, in order.
  };

  static const GridMap& own_grid(const Pass& pass, const Map& map) {
    return pass.grid == TensorGrid::kPixels ? map.luma : map.chroma;
  }
  static bool is_seen(const Span& span, Frames frames) {
    return span.camera != kNoCamera && !frames[span.camera].bytes.empty();
  }

  void add_part(Pass& pass, const Map& map, bool as_rgb) {
    const Recipe recipe(format_.layout, pass.grid, as_rgb);
    Part part = {as_rgb ? format_.border_rgb() : format_.border_yuv(), recipe.change,
                 scratch_layout_.add_rows(rounded_up(writer_.size_of(pass.grid).width, kOctet), pass.band_rows)};
    for (const GridRead& read : recipe.reads) {
      const GridMap& grid = read.from_chroma_grid ? map.chroma : map.luma;
      part.grids.push_back(plan_octets(kernels_, grid, border_, cameras_, read, pass.band_rows));
      plan_prefetches(part.grids.back(), threads() == 1);
      layer_bytes_ = std::max(layer_bytes_, part.grids.back().layer_bytes);
    }
    if (recipe.change == ColorChange::kToRgb) part.chroma_spans = spans_of(map.chroma, pass.band_rows);
    pass.parts.push_back(std::move(part));
  }

  bool reads_model(const GridMap& grid, size_t index, bool as_rgb) const {
    const auto is_of_model = [&](const Tap& tap) { return cameras_[tap.camera].as_rgb == as_rgb; };
    return grid.camera[index] != kNoCamera &&
           (is_of_model(grid.own_tap(index)) || std::ranges::any_of(grid.taps_of(index), is_of_model));
  }

  void add_both_models(Pass& pass, const Map& map) {
    const GridMap& own = own_grid(pass, map);
    const GridMap& chroma = is_rgb(format_.layout) ? map.chroma : own;
    Map yuv = {map.border, own, chroma}, rgb = {map.border, own, own}, seam = {map.border};
    size_t index = 0;
    for (int y = 0; y < own.size.height; ++y) {
      for (int x = 0; x < own.size.width; ++x, ++index) {
        const bool has_yuv = reads_model(own, index, false);
        const bool has_rgb = reads_model(own, index, true) || reads_model(chroma, index, true);
        if (has_rgb) yuv.luma.camera[index] = yuv.chroma.camera[index] = kNoCamera;
        if (has_yuv) rgb.luma.camera[index] = rgb.chroma.camera[index] = kNoCamera;
        if (!has_rgb || !has_yuv) continue;
        pass.seam.all.push_back({y % pass.band_rows, x});
        append_sample(own, index, seam.luma);
        append_sample(chroma, index, seam.chroma);
      }
      if ((y + 1) % pass.band_rows == 0 || y + 1 == own.size.height) pass.seam.end_band();
    }
    add_part(pass, yuv, false);
    add_part(pass, rgb, true);
    pass.second_spans = spans_of(rgb.luma, pass.band_rows);
    pass.seam_sampler.emplace(std::move(seam), layouts_, format_);
  }

  size_t table_bytes() const override {
    size_t bytes = 0;
    for (const Pass& pass : passes_) {
      bytes += bytes_in(pass.spans.all, pass.second_spans.all, pass.seam.all);
      if (pass.seam_sampler) bytes += pass.seam_sampler->bytes();
      for (const Part& part : pass.parts) {
        for (const OctetPlan& grid : part.grids) bytes += grid.bytes();
      }
    }
    return bytes;
  }

  void run(Frames frames, uint8_t* tensor) override {
    share((format_.size.height + band_rows_ - 1) / band_rows_, tensor, [&](int first, int end, const Workspace& work) {
      prefetch_band(first, frames);
      for (int band = first; band < end; ++band) {
        for (const Pass& pass : passes_) run_band(pass, band, frames, work);
      }
    });
  }

  // For a band that has none before it to do so.
  void prefetch_band(int band, Frames frames) const {
    for (const Pass& pass : passes_) {
      for (const OctetPlan& grid : pass.parts[0].grids) {
        for (const auto& [first, count, camera] : grid.new_lines.of(band)) {
          if (frames[camera].bytes.empty()) continue;
          for (const uint32_t line : std::span(grid.lines).subspan(first, count)) prefetch(&frames[camera].bytes[line]);
        }
      }
    }
  }

  void run_band(const Pass& pass, int band, Frames frames, const Workspace& work) const {
    const int top = band * pass.band_rows, count = std::min(pass.band_rows, writer_.size_of(pass.grid).height - top);
    const std::span<const Span> spans = pass.spans.of(band);
    if (std::ranges::none_of(spans, [&](const Span& span) { return is_seen(span, frames); })) {
      return writer_.write_blank(pass.grid, top, top + count, work);
    }
    const Rows rows =
        pass.in_tensor ? writer_.rows_in_tensor(pass.grid, work.tensor).from(top) : pass.parts[0].rows.in(work);
    sample_part(pass.parts[0], band, count, frames, rows, work);
    if (pass.seam_sampler) add_second_model(pass, band, count, frames, rows, work);

    for (const Span& span : spans) {
      if (!is_seen(span, frames)) writer_.fill_border(pass.grid, rows.from(span.row), span.left, span.right);
    }
    for (int row = 0; !pass.in_tensor && row < count; ++row) writer_.write(pass.grid, top + row, rows.from(row), work);
    if (!format_.pad_after_normalize) return;
    for (const Span& span : spans) {
      if (!is_seen(span, frames)) writer_.pad(pass.grid, top + span.row, span.left, span.right, work.tensor);
    }
  }

  void add_second_model(const Pass& pass, int band, int count, Frames frames, const Rows& rows,
                        const Workspace& work) const {
    const Rows second = pass.parts[1].rows.in(work);
    sample_part(pass.parts[1], band, count, frames, second, work);
    for (int c = writer_.first_channel(pass.grid); c < writer_.end_channel(pass.grid); ++c) {
      for (const auto& [row, left, right, camera] : pass.second_spans.of(band)) {
        if (camera != kNoCamera) std::memcpy(rows.at(c, row) + left, second.at(c, row) + left, right - left);
      }
    }
    size_t index = pass.seam.starts[band];
    for (const auto& [row, x] : pass.seam.of(band)) {
      const Pixel rgb = is_rgb(format_.layout) ? pass.seam_sampler->rgb(frames, index).value_or(Pixel{}) : Pixel{};
      for (int c = writer_.first_channel(pass.grid); c < writer_.end_channel(pass.grid); ++c) {
        rows.at(c, row)[x] = is_rgb(format_.layout) ? rgb[c] : pass.seam_sampler->yuv(frames, c, index).value_or(0);
      }
      ++index;
    }
  }

  void sample_part(const Part& part, int band, int count, Frames frames, const Rows& rows,
                   const Workspace& work) const {
    for (const OctetPlan& grid : part.grids) sample_grid(grid, band, frames, part.border, rows, layers_.in(work));
    if (part.change == ColorChange::kToRgb) {
      for (const Span& span : part.chroma_spans.of(band)) {
        if (is_seen(span, frames)) continue;
        for (const int c : {1, 2})
          std::memset(rows.at(c, span.row) + span.left, part.border[c], span.right - span.left);
      }
    }
    change_color(part.change, rows, rows.pitch * count);
  }

  void sample_grid(const OctetPlan& grid, int band, Frames frames, Pixel border, const Rows& rows,
                   const Rows& layers) const {
    for (const Batch& batch : grid.batches.of(band)) {
      sample_batch(grid, batch, frames, border, batch.is_layer ? layers : rows);
    }
    for (const auto& [destination, samples, index] : grid.outside.of(band)) {
      const Reader& reader = grid.readers[index];
      for (const uint8_t c : std::span(reader.channels).first(reader.channel_count)) {
        std::memset((destination.is_layer ? layers : rows).at(c) + destination.offset, border[c], samples);
      }
    }
    for (const Patch& patch : grid.patches.of(band)) {
      const Reader& reader = grid.readers[patch.reader];
      const std::span<const uint8_t> frame = frames[reader.camera].bytes;
      for (const uint8_t c : std::span(reader.channels).first(reader.channel_count)) {
        (patch.destination.is_layer ? layers : rows).at(c)[patch.destination.offset] =
            frame.empty() ? border[c]
                          : sample_bilinear(frame.data(), cameras_[reader.camera].channels[c], patch.x32, patch.y32,
                                            border_, border[c]);
      }
    }
    for (int c = grid.read.first_channel; c < grid.read.end_channel; ++c) {
      for (const Mix& mix : grid.mixes.of(band)) {
        kernels_.mix(layers.at(c) + mix.first_layer, &grid.weights[mix.first_weight], mix.layers,
                     rows.at(c) + mix.destination);
      }
      kernels_.untile(grid.tiled.of(band).data(), grid.tiled.of(band).size(), layers.at(c), rows.at(c), rows.pitch);
    }
  }

  void sample_batch(const OctetPlan& grid, const Batch& batch, Frames frames, Pixel border, const Rows& out) const {
    const Reader& reader = grid.readers[batch.reader];
    const std::span<const uint8_t> frame = frames[reader.camera].bytes, later = frames[batch.later_camera].bytes;
    const BatchArgs args{.frame = frame.data(),
                         .row_step = batch.one_row ? 0 : reader.limits.stride,
                         .step = static_cast<int>(reader.limits.step),
                         .gap = reader.gap,
                         .taps = &grid.taps[batch.first_octet],
                         .offsets = &grid.offsets[batch.first_offset],
                         .destinations = &grid.destinations[batch.first_octet],
                         .octets = batch.octets,
                         .out = {out.at(reader.channels[0]), out.at(reader.channels[1]), out.at(reader.channels[2])},
                         .later_frame = later.data(),
                         .lines = grid.lines.data(),
                         .ahead = later.empty() ? Prefetches{} : batch.ahead};
    if (!frame.empty() && args.step != 0) return kernels_.sample(args, batch.loading, reader.channel_count);
    for (int i = 0; i < reader.channel_count; ++i) {
      for (const uint32_t destination : std::span(args.destinations, args.octets)) {
        std::memset(args.out[i] + destination, frame.empty() ? border[reader.channels[i]] : kNoColor, kOctet);
      }
    }
  }

  const std::vector<CameraChannels> cameras_;
  const Border border_;
  const int band_rows_ = band_rows_for(format_.size);
  std::vector<Pass> passes_;
  size_t layer_bytes_ = 0;
  ScratchRows layers_;
};

}  // namespace

std::unique_ptr<Plan> plan_for(const Map& map, const PlanInputs& inputs) {
  return std::make_unique<MapPlan>(map, inputs);
}

}  // namespace camwarp::cpu
