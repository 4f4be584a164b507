// The cases in which cameras run on threads of this process, while the main one reads an output.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <random>
#include <thread>
#include <vector>

#include "common/clock.h"
#include "common/error.h"
#include "msgs/frames.h"
#include "msgs/tensors.h"
#include "tools/bench/latency/measure.h"
#include "tools/bench/latency/processes.h"

namespace camwarp {
namespace {

constexpr auto kStartPatience = std::chrono::seconds(60);

void sleep_until_ns(int64_t time_ns) { std::this_thread::sleep_for(std::chrono::nanoseconds(time_ns - boottime_ns())); }

// Cameras that fire together. As with a sensor that writes by DMA, a frame costs next to no CPU and is in no cache.
class Cameras {
 public:
  Cameras(const Bus& bus, const std::vector<std::string>& names, const FrameLayout& layout, double rate_hz)
      : layout_(layout), period_ns_(static_cast<int64_t>(kNsPerSecond / rate_hz)) {
    for (const std::string& name : names)
      publishers_.emplace_back(bus, name, layout, FramePublisherOptions{.slots = kSlots});
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

  std::atomic<bool> is_running = true;

 private:
  void run(const std::stop_token& stop) {
    std::minstd_rand random;
    std::vector<uint8_t> noise(layout_.end());
    for (uint8_t& byte : noise) byte = static_cast<uint8_t>(random());
    for (uint64_t id = 0; !stop.stop_requested();) {
      for (FramePublisher& publisher : publishers_) {
        const std::span<uint8_t> frame = publisher.begin();
        if (id < kSlots) std::ranges::copy(noise, frame.begin());
        // So that the daemon does not take it for frozen.
        const size_t stride = layout_.planes[0].stride;
        for (int row = 0; row < layout_.size.height; ++row) frame[row * stride] = static_cast<uint8_t>(id);
      }
      const int64_t capture_ns = (boottime_ns() / period_ns_ + 1) * period_ns_;
      sleep_until_ns(capture_ns);
      if (!is_running) continue;
      for (FramePublisher& publisher : publishers_) publisher.publish({id, capture_ns});
      ++id;
      sleep_until_ns(capture_ns + period_ns_ * 3 / 4);
    }
  }

  const FrameLayout layout_;
  const int64_t period_ns_;
  std::vector<FramePublisher> publishers_;
  std::jthread thread_;
};

// Adds the latency of each tensor that comes within a second.
void take_a_second(TensorSubscriber& output, Samples& samples) {
  SharedTensor tensor;
  for (const int64_t end_ns = boottime_ns() + kNsPerSecond; boottime_ns() < end_ns;) {
    if (!output.receive(tensor, Timeout(100))) continue;
    const int64_t now_ns = boottime_ns();
    samples.values_ns.push_back(now_ns -
                                std::ranges::max(tensor.info.sources, {}, &TensorSource::publish_ns).publish_ns);
  }
}

// Until every page of the rings has been touched.
void warm_up(TensorSubscriber& output, Child& daemon) {
  const auto deadline = std::chrono::steady_clock::now() + kStartPatience;
  for (Samples samples; std::ssize(samples.values_ns) < 2 * kSlots; take_a_second(output, samples)) {
    if (daemon.has_ended() || std::chrono::steady_clock::now() > deadline) throw std::runtime_error("no tensors come");
  }
}

}  // namespace

void measure_neighbour(const Options& options) {
  constexpr int kRateHz = 100;
  constexpr double kLargeRateHz = 29.97;  // So that the two meet at every phase.
  const Site site(R"(
cameras: {fast: {size: [640, 480]}, large: {size: [3840, 2160]}}
outputs:
  small: {camera: fast, size: [320, 240], view: {type: resize}, layout: rgb_chw}
  shrunk: {camera: large, size: [640, 360], view: {type: resize}, interpolation: area, layout: rgb_chw}
)");
  Child daemon([&] { site.become_daemon(options.backend); });
  const Bus bus(site.folder());
  const Cameras fast(bus, {"fast"}, FrameLayout::packed({640, 480}), kRateHz);
  Cameras large(bus, {"large"}, FrameLayout::packed({3840, 2160}), kLargeRateHz);
  {
    TensorSubscriber shrunk(bus, "shrunk");
    warm_up(shrunk, daemon);
  }
  TensorSubscriber small(bus, "small");
  warm_up(small, daemon);

  // They take turns, so that both meet the same machine.
  Samples alone, beside;
  for (int turn = 0; turn < 2 * options.seconds; ++turn) {
    large.is_running = turn % 2 == 0;
    take_a_second(small, large.is_running ? beside : alone);
  }
  Samples::print_heading(options.seconds * kRateHz);
  alone.print("100 Hz output, alone");
  beside.print("beside a 4K area output");
  fmt::print("\n{:<36}{:.2f}\n", "p99, beside over alone", beside.percentile_us(99) / alone.percentile_us(99));
}

void measure_six(const Options& options) {
  constexpr int kRateHz = 30;
  const std::vector<std::string> names = {"a", "b", "c", "d", "e", "f"};
  std::string cameras, outputs;
  for (const std::string& name : names) {
    cameras += fmt::format("  {}: {{size: [1920, 1080], format: uyvy}}\n", name);
    outputs += fmt::format(
        "  {0}_img: {{camera: {0}, size: [704, 256], view: {{type: resize, scaled_size: [704, 396], offset: [0, "
        "-140]}}, "
        "interpolation: {1}, layout: rgb_chw, dtype: float32, normalize: {{mean: [123.675, 116.28, 103.53], "
        "std: [58.395, 57.12, 57.375]}}{2}}}\n",
        name, options.interpolation, options.history ? ", history: [-4, 0]" : "");
  }
  const Site site(fmt::format(
      "cameras:\n{}outputs:\n{}sets: {{six: {{outputs: [a_img, b_img, c_img, d_img, e_img, f_img], stack: imgs}}}}\n",
      cameras, outputs));
  Child daemon([&] { site.become_daemon(options.backend); });
  const Bus bus(site.folder());
  const Cameras six(bus, names, FrameLayout::packed({1920, 1080}, PixelFormat::kUyvy), kRateHz);
  TensorSubscriber stack(bus, "imgs");
  warm_up(stack, daemon);

  Samples samples;
  const int64_t began_ns = boottime_ns(), used_before_ns = cpu_ns(daemon.pid());
  for (int second = 0; second < options.seconds; ++second) take_a_second(stack, samples);
  const auto used_ns = static_cast<double>(cpu_ns(daemon.pid()) - used_before_ns);
  const double share = used_ns / static_cast<double>(boottime_ns() - began_ns);
  Samples::print_heading(options.seconds * kRateHz);
  samples.print("six cameras into a stack");
  fmt::print("\n{:<36}{:.1f}% of a core\n", "CPU", 100 * share);
  fmt::print("{:<36}{:.1f} MB\n", "private memory", status_mb(daemon.pid(), "RssAnon:"));
  fmt::print("{:<36}{:.1f} MB\n", "shared, with the cameras' frames", status_mb(daemon.pid(), "RssShmem:"));
}

}  // namespace camwarp
