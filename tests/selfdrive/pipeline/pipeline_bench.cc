#include "tests/selfdrive/pipeline/pipeline_bench.h"

#include <chrono>
#include <cmath>
#include <thread>

namespace camwarp {

Rig test_rig(const std::string& rest) {
  return parse_rig({"rig.yaml", R"(
cameras:
  a: {size: [32, 16], lens: {model: pinhole, focal: 16}, pose: {rpy_deg: [0, 0, 60]}}
  b: {size: [32, 16], lens: {model: pinhole, focal: 16}}
  c: {size: [32, 16], lens: {model: pinhole, focal: 16}, pose: {rpy_deg: [0, 0, -60]}}
)" + rest});
}

std::vector<uint64_t> Made::ids(int history) const {
  std::vector<uint64_t> found;
  for (const TensorSource& source : info.sources) {
    if (source.history == history) found.push_back(source.frame_id);
  }
  return found;
}

PipelineBench::PipelineBench(Rig rig, Kind kind, std::unique_ptr<Backend> backend, int spare_cores) : kind_(kind) {
  for (const TensorInfo& tensor : describe_tensors(rig)) slots_.emplace_back(tensor.byte_count());
  PipelineOptions options{.fall_back = [](const BackendError&) { return make_backend("reference"); },
                          .spare_cores = spare_cores};
  if (kind != kOffline) options.wake = [this] { has_rung_ = true; };
  pipeline.emplace(std::move(rig), std::move(backend), *this, options);
}

Frame PipelineBench::frame(uint64_t id, double capture_ms, size_t stride) {
  const FrameLayout layout{.size = kTestFrame, .planes = {{{0, stride}, {stride * kTestFrame.height, stride}}}};
  const auto pixels = std::make_shared<std::vector<uint8_t>>(layout.end(), 255);
  for (size_t at = 0; at < pixels->size(); ++at) {
    const size_t x = at % stride, y = at / stride;
    if (x < kTestFrame.width) (*pixels)[at] = static_cast<uint8_t>(noisy ? (id + 1) * (x * x + 31 * y + 7) : id);
  }
  Frame made = Frame::of(*pixels, layout, id, std::llround(capture_ms * kNsPerMs), pixels);
  made.info.publish_ns = made.info.capture_ns;
  made.info.sequence = ++sequence_;
  made.info.lossless = kind_ == kLossless;
  return made;
}

void PipelineBench::give(int source, uint64_t id, double capture_ms) { give(source, frame(id, capture_ms)); }

void PipelineBench::give(int source, const Frame& frame) {
  now_ns = std::max(now_ns, frame.info.publish_ns);
  push(source, frame);
  process();
}

void PipelineBench::process_at(double ms) {
  now_ns = std::llround(ms * kNsPerMs);
  process();
}

void PipelineBench::process_until(const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  for (process(); !done(); std::this_thread::sleep_for(std::chrono::microseconds(100))) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("the plan builder never got there");
    if (has_rung_.exchange(false)) process();
  }
}

std::vector<Made> PipelineBench::made(std::string_view output) const {
  std::vector<Made> found;
  for (const Made& tensor : all) {
    if (tensor.info.output == output) found.push_back(tensor);
  }
  return found;
}

std::span<uint8_t> PipelineBench::begin(int tensor) {
  std::ranges::fill(slots_[tensor], 0xAB);
  return slots_[tensor];
}

}  // namespace camwarp
