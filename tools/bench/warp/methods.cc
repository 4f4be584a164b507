#include "tools/bench/warp/methods.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "transforms/dispatch/single_use_plan.h"
#include "transforms/sampling.h"

namespace camwarp::bench {
namespace {

constexpr size_t kLineBytes = 64;

// Which cache lines of one camera's frame an output needs. A tap whose weight is 0 is not needed.
class NeededLines {
 public:
  NeededLines(const FrameLayout& layout, Layout output, size_t camera)
      : layout_(layout), output_(output), camera_(camera), needed_(layout.end() / kLineBytes + 1) {}

  void add(const Map& map) {
    for_each_channel([&](bool chroma, const ChannelLayout& channel) {
      const GridMap& grid = chroma ? map.chroma : map.luma;
      const auto add_tap = [&](const Tap& tap) {
        if (tap.camera != camera_) return;
        for (const int y : pair_at(tap.y32)) {
          for (const int x : pair_at(tap.x32)) mark(channel, x, y);
        }
      };
      for (size_t i = 0; i < grid.camera.size(); ++i) add_tap(grid.own_tap(i));
      std::ranges::for_each(grid.taps, add_tap);
    });
  }

  void add(const SeparableMap& map) {
    const auto samples_of = [](const AxisTaps& axis) {
      std::set<int> samples;
      for (const int32_t position32 : axis.positions32) {
        for (const int sample : pair_at(position32)) samples.insert(sample);
      }
      return samples;
    };
    for_each_channel([&](bool chroma, const ChannelLayout& channel) {
      const SeparableGrid& grid = chroma ? map.chroma : map.luma;
      mark(channel, samples_of(grid.columns), samples_of(grid.rows));
    });
  }

  void add(const Resize& resize, Size output_size) {
    const auto samples_of = [&](Axis axis, int from, int to, int begin, int count) {
      std::set<int> samples;
      if (resize.filter == ResizeFilter::kOpenCvLinear) {
        for (const auto& [pair, weights] : linear_taps(axis, from, to, begin, count)) {
          samples.insert({pair[0], pair[weights[1] != 0 ? 1 : 0]});
        }
        return samples;
      }
      const PillowWeights weights(resize.filter, from, to, begin, count);
      for (const int first : weights.first) {
        for (int tap = 0; tap < weights.taps; ++tap) samples.insert(first + tap);
      }
      return samples;
    };
    const auto [x, y, kept] = resize.kept(output_size);
    const auto columns = samples_of(Axis::kHorizontal, layout_.size.width, resize.scaled_size.width, x, kept.width);
    const auto rows = samples_of(Axis::kVertical, layout_.size.height, resize.scaled_size.height, y, kept.height);
    const PixelFormatInfo& info = info_of(layout_.format);
    for (int c = 0; c < info.channel_count(); ++c) mark({layout_, c}, columns, rows, info.subsampling(c));
  }

  // Runs of neighbouring lines, as (first, count).
  std::vector<std::pair<uint32_t, uint32_t>> runs() const {
    std::vector<std::pair<uint32_t, uint32_t>> all;
    for (uint32_t line = 0; line < needed_.size(); ++line) {
      if (needed_[line] && (line == 0 || !needed_[line - 1])) all.emplace_back(line, 0);
      if (needed_[line]) ++all.back().second;
    }
    return all;
  }

 private:
  static std::array<int, 2> pair_at(int32_t position32) { return {position32 >> 5, (position32 + 31) >> 5}; }

  // `visit` is told whether the channel is read through the chroma grid.
  template <typename Visit>
  void for_each_channel(const Visit& visit) const {
    const PixelFormatInfo& info = info_of(layout_.format);
    for (int c = 0; c < info.channel_count(); ++c) {
      const bool chroma = c > 0 && info.model == ColorModel::kYuv;
      if (!chroma || reads_chroma_grid(layout_.format, output_)) visit(chroma, ChannelLayout(layout_, c));
    }
  }

  void mark(const ChannelLayout& channel, int x, int y) {
    const auto [width, height] = channel.size;
    needed_[channel.offset_of(std::clamp(x, 0, width - 1), std::clamp(y, 0, height - 1)) / kLineBytes] = true;
  }

  void mark(const ChannelLayout& channel, const std::set<int>& columns, const std::set<int>& rows,
            Subsampling subsampling = {}) {
    for (const int y : rows) {
      for (const int x : columns) mark(channel, x / subsampling.across, y / subsampling.down);
    }
  }

  FrameLayout layout_;
  Layout output_;
  size_t camera_;
  std::vector<bool> needed_;
};

}  // namespace

Mat3 chroma_matrix(const Mat3& camera_from_output) {
  const Mat3 luma_from_chroma = {2, 0, 0.5, 0, 2, 0.5, 0, 0, 1};
  return product(*inverted(luma_from_chroma), product(camera_from_output, luma_from_chroma));
}

Method camwarp_method(const NamedCase& work, const std::string& backend, int threads, size_t& plan_bytes) {
  struct Planned {
    std::unique_ptr<Backend> backend;
    std::vector<std::unique_ptr<Plan>> plans;
  };
  const auto planned = std::make_shared<Planned>();
  planned->backend = make_backend(backend, {.threads = threads, .timeout_ms = kTimeoutMs});
  Reads reads;
  plan_bytes = 0;
  for (const NamedOutput& output : work.outputs) {
    work.make_reads_of(output, reads);
    planned->plans.push_back(planned->backend->make_plan(reads, work.layouts_of(output), output.format));
    plan_bytes += planned->plans.back()->bytes();
  }
  return [&work, planned](std::span<const FrameBuffer> frames, Tensors& tensors) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      planned->plans[i]->start(frames.subspan(work.outputs[i].first_frame, work.outputs[i].cameras.size()),
                               tensors[i].bytes());
    }
    planned->backend->finish();
  };
}

Method new_pose_method(const NamedCase& work) {
  return [posed = work, backend = std::shared_ptr(make_backend("cpu")), reads = Reads(), step = 0](
             std::span<const FrameBuffer> frames, Tensors& tensors) mutable {
    const Pose pose = driving_pose(step++);
    for (size_t i = 0; i < tensors.size(); ++i) {
      NamedOutput& output = posed.outputs[i];
      output.cameras[0].pose = pose;
      std::unique_ptr<Plan> plan = make_single_use_plan(*backend, output.cameras, {&posed.layout, 1}, output.view,
                                                        output.sampling, output.format);
      if (!plan) {
        posed.make_reads_of(output, reads);
        plan = backend->make_plan(reads, {&posed.layout, 1}, output.format);
      }
      plan->start(frames.subspan(i, 1), tensors[i].bytes());
      backend->finish();
    }
  };
}

Method planning_method(const NamedCase& work) {
  return [&work, backend = std::shared_ptr(make_backend("cpu")), reads = Reads()](std::span<const FrameBuffer>,
                                                                                  Tensors&) mutable {
    for (const NamedOutput& output : work.outputs) {
      work.make_reads_of(output, reads);
      backend->make_plan(reads, work.layouts_of(output), output.format);
    }
  };
}

Method floor_method(const NamedCase& work) {
  std::vector<std::vector<std::pair<uint32_t, uint32_t>>> lines;
  Reads reads;
  for (const NamedOutput& output : work.outputs) {
    work.make_reads_of(output, reads);
    for (size_t camera = 0; camera < output.cameras.size(); ++camera) {
      NeededLines needed(work.layout, output.format.layout, camera);
      if (const auto* resize = std::get_if<Resize>(&reads)) {
        needed.add(*resize, output.format.size);
      } else if (const auto* separable = std::get_if<SeparableMap>(&reads)) {
        needed.add(*separable);
      } else {
        needed.add(std::get<Map>(reads));
      }
      lines.push_back(needed.runs());
    }
  }
  return [lines](std::span<const FrameBuffer> frames, Tensors& tensors) {
    uint8_t sum = 0;
    for (size_t frame = 0; frame < frames.size(); ++frame) {
      for (const auto& [first, count] : lines[frame]) {
        for (size_t line = first; line < first + count; ++line) sum += frames[frame].bytes[line * kLineBytes];
      }
    }
    for (Mapping& tensor : tensors) std::memset(tensor.data(), sum, tensor.size());
  };
}

}  // namespace camwarp::bench
