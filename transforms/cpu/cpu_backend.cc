#include "transforms/cpu/cpu_backend.h"

#include <cstring>

#include "common/error.h"
#include "transforms/cpu/band_writer.h"
#include "transforms/cpu/planner.h"
#include "transforms/cpu/worker_pool.h"
#include "transforms/reference.h"

namespace camwarp::cpu {
namespace {

// Below this an output takes about as long as waking a thread.
constexpr size_t kLeastSharedPixels = 200'000;

struct alignas(64) CacheLine {
  uint8_t bytes[64];
};

size_t whole_lines(size_t bytes) { return (bytes + sizeof(CacheLine) - 1) / sizeof(CacheLine) * sizeof(CacheLine); }

class CpuPlan : public Plan {
 public:
  CpuPlan(const Kernels& kernels, WorkerPool& pool, const Map& map, std::span<const FrameLayout> layouts,
          const TensorFormat& format)
      : kernels_(kernels),
        pool_(pool),
        layouts_(layouts.begin(), layouts.end()),
        format_(format),
        border_(map.border),
        writer_(kernels, format),
        shared_(pool.threads() > 1 && format.size.area() >= kLeastSharedPixels) {
    for (const FrameLayout& layout : layouts) cameras_.push_back({{{layout, 0}, {layout, 1}, {layout, 2}}});
    luma_ = plan_grid(kernels, map.luma, border_, cameras_, false, kBandRows);
    if (format.channels() > 1) {
      chroma_ = plan_grid(kernels, map.chroma, border_, cameras_, true, kBandRows / (is_rgb(format.layout) ? 1 : 2));
    }
    channel_distance_ = whole_lines(std::max(luma_.scratch_bytes, chroma_.scratch_bytes));
    thread_distance_ = 3 * channel_distance_ + whole_lines(writer_.temporary_bytes());
    scratch_.resize(thread_distance_ * (shared_ ? pool.threads() : 1) / sizeof(CacheLine));
  }

  void start(std::span<const FrameBuffer> frames, std::span<uint8_t> tensor) override {
    check_buffers(layouts_, format_, frames, tensor);
    const auto task = [&](int band, int thread) {
      warp_band(band, frames, reinterpret_cast<uint8_t*>(scratch_.data()) + thread * thread_distance_, tensor.data());
    };
    const int bands = static_cast<int>(luma_.bands.size()) - 1;
    if (shared_) return pool_.for_each(bands, task);
    for (int band = 0; band < bands; ++band) task(band, 0);
  }

  size_t bytes() const override { return luma_.bytes() + chroma_.bytes() + std::span(scratch_).size_bytes(); }

 private:
  using Frames = std::span<const FrameBuffer>;
  using Band = GridPlan::Band;

  void warp_band(int band, Frames frames, uint8_t* scratch, uint8_t* tensor) const {
    const int top = band * kBandRows, rows = std::min(kBandRows, format_.size.height - top);
    const bool rgb = is_rgb(format_.layout);
    const bool sampled = sample_grid(luma_, band, frames, scratch, 0, 1);
    if (!sampled && rgb && !is_channels_last(format_.layout)) return writer_.write_bars(top, rows, tensor);
    if (format_.channels() > 1) {
      sample_grid(chroma_, band, frames, scratch, 1, 3);
      fill_unseen(chroma_, band, frames, scratch, 1, 3, border_yuv_);
    }
    if (rgb && sampled) {
      kernels_.to_rgb(rgb_from_yuv_, is_bgr(format_.layout), luma_.pitch * rows, scratch, scratch + channel_distance_,
                      scratch + 2 * channel_distance_);
    }
    fill_unseen(luma_, band, frames, scratch, 0, rgb ? 3 : 1, format_.border_value);
    for (int row = 0; row < rows; ++row) {
      writer_.write({scratch, channel_distance_, luma_.pitch, chroma_.pitch, top}, row, scratch + 3 * channel_distance_,
                    tensor);
    }
  }

  // Returns whether there was anything to read.
  bool sample_grid(const GridPlan& grid, int band, Frames frames, uint8_t* scratch, int first_channel,
                   int end_channel) const {
    const auto runs = grid.of_band(band, grid.runs, &Band::run);
    for (const Run& run : runs) sample_run(grid, run, frames[run.camera].bytes, scratch);

    const auto patches = grid.of_band(band, grid.patches, &Band::patch);
    for (const Patch& patch : patches) {
      const std::span<const uint8_t> frame = frames[patch.camera].bytes;
      const uint8_t fill = border_yuv_[patch.channel];
      scratch[patch.channel * channel_distance_ + patch.destination] =
          frame.empty() ? fill
                        : sample_bilinear(frame.data(), cameras_[patch.camera][patch.channel], patch.x32, patch.y32,
                                          border_, fill);
    }
    for (int channel = first_channel; channel < end_channel; ++channel) {
      uint8_t* area = scratch + channel * channel_distance_;
      for (const Blend& blend : grid.of_band(band, grid.blends, &Band::blend)) {
        kernels_.blend(area + blend.first_layer, grid.weights.data() + blend.first_weight, blend.layers,
                       area + blend.destination);
      }
    }
    return !runs.empty() || !patches.empty();
  }

  void sample_run(const GridPlan& grid, const Run& run, std::span<const uint8_t> frame, uint8_t* scratch) const {
    const ChannelLayout& plane = cameras_[run.camera][run.channel];
    const bool interleaved = plane.step == 2;
    const int second_channel = interleaved ? 3 - run.channel : run.channel;
    const RunArgs args{.frame = frame.data(),
                       .row_step = run.one_row ? 0 : plane.stride,
                       .taps = &grid.taps[run.first_group],
                       .offsets = &grid.offsets[run.first_offset],
                       .destinations = &grid.destinations[run.first_group],
                       .groups = run.groups,
                       .out = scratch + run.channel * channel_distance_,
                       .second_out = scratch + second_channel * channel_distance_};
    if (!frame.empty()) return kernels_.sample(args, run.windows, interleaved);
    for (const uint32_t destination : std::span(args.destinations, args.groups)) {
      std::memset(args.out + destination, border_yuv_[run.channel], kGroupSamples);
      std::memset(args.second_out + destination, border_yuv_[second_channel], kGroupSamples);
    }
  }

  void fill_unseen(const GridPlan& grid, int band, Frames frames, uint8_t* scratch, int first_channel, int end_channel,
                   std::array<uint8_t, 3> values) const {
    for (const Span& span : grid.of_band(band, grid.spans, &Band::span)) {
      if (span.camera != kNoCamera && !frames[span.camera].bytes.empty()) continue;
      for (int channel = first_channel; channel < end_channel; ++channel) {
        std::memset(scratch + channel * channel_distance_ + span.destination, values[channel], span.length);
      }
    }
  }

  const Kernels& kernels_;
  WorkerPool& pool_;
  const std::vector<FrameLayout> layouts_;
  const TensorFormat format_;
  const Border border_;
  const std::array<uint8_t, 3> border_yuv_ = format_.border_yuv();
  const RgbFromYuv rgb_from_yuv_{format_.color};
  const BandWriter writer_;
  const bool shared_;
  std::vector<PlaneChannels> cameras_;
  GridPlan luma_, chroma_;
  // For each thread: an area for each of three channels, then the writer's temporary rows.
  std::vector<CacheLine> scratch_;
  size_t channel_distance_ = 0, thread_distance_ = 0;
};

class CpuBackend : public Backend {
 public:
  CpuBackend(const Kernels& kernels, int threads) : kernels_(kernels), pool_(threads) {}

  std::string name() const override { return fmt::format("cpu:{}", kernels_.name); }
  std::string description() const override {
    return fmt::format("{} kernels on {} thread{}", kernels_.name, pool_.threads(), pool_.threads() == 1 ? "" : "s");
  }

  std::unique_ptr<Plan> make_plan(const Reads& reads, std::span<const FrameLayout> layouts,
                                  const TensorFormat& format) override {
    check_plan_inputs(reads, layouts, format);
    const auto* separable = std::get_if<SeparableMap>(&reads);
    if (std::holds_alternative<Resize>(reads) || format.pad_after_normalize ||
        std::ranges::any_of(layouts, [](const FrameLayout& l) { return info_of(l.format).chroma != k420; })) {
      return make_reference_backend()->make_plan(reads, layouts, format);
    }
    const Map& map = separable ? expanded(*separable) : std::get<Map>(reads);
    return std::make_unique<CpuPlan>(kernels_, pool_, map, layouts, format);
  }

 private:
  const Kernels& kernels_;
  WorkerPool pool_;
};

}  // namespace

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> targets;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl")) {
      targets.push_back(&kAvx512Kernels);
    }
    targets.push_back(&kAvx2Kernels);
  }
#elif defined(__aarch64__)
  targets.push_back(&kNeonKernels);
#endif
  targets.push_back(&kPortableKernels);
  return targets;
}

std::unique_ptr<Backend> make_backend(const Kernels& kernels, int threads) {
  return std::make_unique<CpuBackend>(kernels, threads);
}

}  // namespace camwarp::cpu
