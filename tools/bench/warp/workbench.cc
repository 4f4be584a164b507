#include "tools/bench/warp/workbench.h"

#include <benchmark/benchmark.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <numeric>

#include "tools/bench/warp/methods.h"

namespace camwarp::bench {
namespace {

constexpr size_t kPageBytes = 4096;

// Noise. A warp touches about a fifth of its frames, so this is several times any last-level cache.
const Mapping& frame_memory() {
  static const Mapping memory = [] {
    const size_t installed = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
    size_t bytes = std::clamp(installed / 8, size_t{128} << 20, size_t{768} << 20);
    for (const auto& cache : benchmark::CPUInfo::Get().caches) bytes = std::max(bytes, size_t{12} * cache.size);
    Mapping pages(bytes);
    ::madvise(pages.data(), pages.size(), MADV_NOHUGEPAGE);  // Camera buffers come in small pages.
    std::ranges::generate(std::span(reinterpret_cast<uint64_t*>(pages.data()), bytes / sizeof(uint64_t)),
                          [state = uint64_t{1}]() mutable {
                            state = state * 6364136223846793005 + 1442695040888963407;
                            return state ^ state >> 32;
                          });
    return pages;
  }();
  return memory;
}

// Diagonal waves, other ones in each channel and frame.
void draw_smooth(const FrameLayout& layout, int frame, uint8_t* bytes) {
  const PixelFormatInfo& info = info_of(layout.format);
  for (int c = 0; c < info.channel_count(); ++c) {
    const ChannelLayout channel(layout, c);
    const auto [across, down] = info.subsampling(c);
    for (int y = 0; y < channel.size.height; ++y) {
      for (int x = 0; x < channel.size.width; ++x) {
        const int phase = (x * across / 4 + y * down / 3 + 30 * c + 7 * frame) % 160;
        bytes[channel.offset_of(x, y)] = static_cast<uint8_t>(88 + std::min(phase, 160 - phase));
      }
    }
  }
}

// In levels of a byte. Peers convert colour with other rounding, and some from coarser chroma.
bool is_close(const TensorFormat& format, const Mapping& a, const Mapping& b) {
  const auto mean_error = [&]<typename T>(T) {
    const std::span ours(reinterpret_cast<const T*>(a.data()), a.size() / sizeof(T));
    double sum = 0;
    for (size_t i = 0; i < ours.size(); ++i) sum += std::abs(ours[i] - reinterpret_cast<const T*>(b.data())[i]);
    return sum / static_cast<double>(ours.size());
  };
  const double levels = format.dtype == DType::kFloat32
                            ? mean_error(0.0F) * format.normalize.divisor * format.normalize.std[0]
                            : mean_error(uint8_t{0});
  return levels <= (is_rgb(format.layout) ? 4 : 0.5);
}

}  // namespace

// A case with its sets of frames. All methods take the next set in turn, so none finds frames that another has warmed.
class Workbench {
 public:
  explicit Workbench(const NamedCase& work) : work_(work), frames_(frames_in(frame_memory())), tensors_(tensors()) {}

  void run(const Method& method) {
    next_ = (next_ + work_.frames()) % frames_.size();
    method(std::span(frames_).subspan(next_, work_.frames()), tensors_);
  }

  // Lets a method import every buffer before it is timed.
  void run_on_every_set(const Method& method) {
    for (size_t set = 0; set < frames_.size() / work_.frames(); ++set) run(method);
  }

  bool passes(Check check, const Method& method) {
    if (check == Check::kNothing) return true;
    if (check == Check::kSameWork && smooth_frames_.empty()) {
      smooth_ = Mapping(work_.frames() * frame_distance(work_.layout));
      smooth_frames_ = frames_in(smooth_);
      for (size_t n = 0; n < work_.frames(); ++n) {
        draw_smooth(work_.layout, static_cast<int>(n), smooth_.data() + n * frame_distance(work_.layout));
      }
    }
    const auto frames = std::span(check == Check::kSameWork ? smooth_frames_ : frames_).first(work_.frames());
    Tensors& wanted = wanted_[check];
    if (size_t unused = 0; wanted.empty()) camwarp_method(work_, "reference", 1, unused)(frames, wanted = tensors());
    for (const Mapping& tensor : tensors_) std::ranges::fill(tensor.bytes(), 0);
    method(frames, tensors_);
    for (size_t i = 0; i < wanted.size(); ++i) {
      const bool agrees = check == Check::kSameBytes ? std::ranges::equal(wanted[i].bytes(), tensors_[i].bytes())
                                                     : is_close(work_.outputs[i].format, wanted[i], tensors_[i]);
      if (!agrees) return false;
    }
    return true;
  }

  double samples() const {
    size_t count = 0;
    for (const NamedOutput& output : work_.outputs) {
      count += output.format.frame_bytes() / element_bytes(output.format.dtype);
    }
    return static_cast<double>(count);
  }

 private:
  std::vector<FrameBuffer> frames_in(const Mapping& memory) const {
    const size_t distance = frame_distance(work_.layout);
    std::vector<FrameBuffer> frames;
    for (size_t frame = 0; frame < memory.size() / distance / work_.frames() * work_.frames(); ++frame) {
      frames.push_back({memory.bytes().subspan(frame * distance, distance), new_buffer_id()});
    }
    return frames;
  }

  Tensors tensors() const {
    Tensors all;
    for (const NamedOutput& output : work_.outputs) all.emplace_back(output.format.frame_bytes());
    return all;
  }

  const NamedCase& work_;
  std::vector<FrameBuffer> frames_, smooth_frames_;
  Mapping smooth_;
  Tensors tensors_;
  std::map<Check, Tensors> wanted_;
  size_t next_ = 0;
};

void Suite::add(const std::string& name, Check check, const Maker& make) {
  auto body = [make, check, imports = name.starts_with("opencl"), work = work_, bench = bench_, method = Method(),
               plan_bytes = size_t{0}, times_us = std::vector<double>()](benchmark::State& state) mutable {
    if (!*bench) *bench = std::make_shared<Workbench>(*work);
    Workbench& workbench = **bench;
    try {
      if (!method) {
        const Method candidate = make(*work, plan_bytes);
        if (!workbench.passes(check, candidate)) return state.SkipWithError("its result is not the reference's");
        if (imports) workbench.run_on_every_set(candidate);
        method = candidate;
      }
    } catch (const std::exception& error) {
      return state.SkipWithError(error.what());
    }
    for ([[maybe_unused]] auto iteration : state) {
      const auto began = std::chrono::steady_clock::now();
      workbench.run(method);
      times_us.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count());
    }
    std::ranges::sort(times_us);
    state.counters = {{"samples", workbench.samples()},
                      {"plan_bytes", static_cast<double>(plan_bytes)},
                      {"min_us", times_us.front()},
                      {"p99_us", times_us[times_us.size() * 99 / 100]}};
  };
  benchmark::RegisterBenchmark((work_->name + "/" + name).c_str(), std::move(body))
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

std::vector<void (*)(Suite&)>& Peer::all() {
  static std::vector<void (*)(Suite&)> peers;
  return peers;
}

size_t frame_distance(const FrameLayout& layout) {
  // Only OpenCV's stitching needs whole rows, and for other strides that could mean megabytes.
  const size_t whole_rows = std::lcm(layout.planes[0].stride, kPageBytes);
  const size_t unit = whole_rows <= layout.end() / 8 ? whole_rows : kPageBytes;
  return (layout.end() + unit - 1) / unit * unit;
}

}  // namespace camwarp::bench
