#include "selfdrive/recordings/play/warped_tensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "selfdrive/pipeline/open_backend.h"
#include "selfdrive/pipeline/pipeline.h"
#include "selfdrive/recordings/play/wrappers.h"

namespace camwarp {

struct WarpedTensors::Impl final : TensorSink, RecordingSink {
  struct Source {
    uint64_t sequence = 0;      // Of its latest frame.
    uint64_t last_warm_up = 0;  // Likewise.
    std::deque<Frame> recent;   // Those that the tensors in `made` may be of.
  };

  Impl(std::unique_ptr<Recording> input, std::string_view backend) {
    OpenedBackend opened = open_backend(input->rig(), backend);
    backend_name = opened.backend->name();
    start(input->rig(), input->sources(), std::move(opened.backend));
    recording = read_ahead(std::move(input));  // Last, because choosing a backend may fork.
  }

  void start(const Rig& rig, const std::vector<int>& fed, std::unique_ptr<Backend> backend) {
    described = describe_tensors(rig);
    in_making.assign(described.size(), {});
    auto next = std::make_unique<Pipeline>(rig, std::move(backend), *this);
    if (pipeline) next->continue_from(*pipeline);
    pipeline = std::move(next);
    for (int source = 0; source < std::ssize(rig.sources); ++source) {
      if (std::ranges::count(fed, source) == 0) pipeline->end_source(source);
    }
  }

  const std::string& source_name(std::string_view camera) const {
    const Rig& rig = pipeline->rig();
    return rig.sources[static_cast<size_t>(rig.cameras[static_cast<size_t>(rig.camera_index(camera))].source)].name;
  }

  std::span<uint8_t> begin(int tensor) override {
    std::vector<uint8_t>& bytes = in_making[static_cast<size_t>(tensor)];
    const size_t size = described[static_cast<size_t>(tensor)].byte_count();
    if (bytes.empty()) {
      const auto spare = std::ranges::find(spares, size, [](const auto& buffer) { return buffer.size(); });
      if (spare != spares.end()) {
        bytes = std::move(*spare);
        spares.erase(spare);
      }
    }
    bytes.resize(size);
    return bytes;
  }

  void publish(int tensor, TensorInfo& info) override {
    if (!sets.keeps(info, !is_warm_up(info))) return;
    info.sequence = ++made_counts[info.output];
    made.push_back({info, std::exchange(in_making[static_cast<size_t>(tensor)], {})});
  }

  // Judged by its frames and not by when it was made, since a frame may wait for its partner.
  bool is_warm_up(const TensorInfo& info) {
    if (frames == 0) return true;
    return std::ranges::count(info.sources, 0, &TensorSource::history) > 0 &&
           std::ranges::all_of(info.sources, [&](const TensorSource& source) {
             return source.sequence <= sources[source_name(source.camera)].last_warm_up;
           });
  }

  void take(const RecordedFrame& frame) override {
    Source& source = sources[pipeline->rig().sources[static_cast<size_t>(frame.source)].name];
    const FrameInfo* waiting = pipeline->oldest_waiting(frame.source);
    std::erase_if(source.recent, [&](const Frame& old) { return !waiting || old.info.sequence < waiting->sequence; });
    Frame& input = source.recent.emplace_back(frame.frame);
    input.info.sequence = ++source.sequence;
    if (frame.warm_up) {
      source.last_warm_up = source.sequence;
    } else {
      ++frames;
    }
    pipeline->push(frame.source, input);
    pipeline->process();
  }

  void take(const Calibration& calibration) override { pipeline->calibrate(calibration); }

  void take(const SourceEnd& end) override {
    pipeline->end_source(end.source);
    pipeline->process();
  }

  // The old rig's last tensors are handed out first.
  void take(const RigChange& change) override {
    pipeline->flush();
    next_rig = change;
  }

  bool has_enough() const override { return !made.empty() || next_rig; }

  void make_more() {
    if (const std::optional<RigChange> change = std::exchange(next_rig, std::nullopt)) {
      sets = {};
      start(*change->rig, change->sources, open_backend(*change->rig, backend_name).backend);
    }
    ended = !play(*recording, *this);
    if (ended) pipeline->flush();
  }

  std::string backend_name;
  std::vector<TensorInfo> described;
  std::vector<std::vector<uint8_t>> in_making;
  std::vector<std::vector<uint8_t>> spares;
  std::deque<Tensor> made;
  std::map<std::string, uint64_t> made_counts;
  std::map<std::string, Source> sources;
  WholeSets sets;
  int64_t frames = 0;
  bool ended = false;
  std::optional<RigChange> next_rig;
  std::unique_ptr<Pipeline> pipeline;
  std::unique_ptr<Recording> recording;
};

WarpedTensors::WarpedTensors(std::unique_ptr<Recording> recording, std::string_view backend)
    : impl_(std::make_unique<Impl>(std::move(recording), backend)) {}

WarpedTensors::~WarpedTensors() = default;

bool WarpedTensors::next(Tensor& tensor) {
  Impl& run = *impl_;
  if (!tensor.bytes.empty() && run.spares.size() < run.described.size()) {
    run.spares.push_back(std::exchange(tensor.bytes, {}));
  }
  while (run.made.empty() && !run.ended) run.make_more();
  if (run.made.empty()) return false;
  tensor = std::move(run.made.front());
  run.made.pop_front();
  return true;
}

std::vector<DroppedFrames> WarpedTensors::dropped() const {
  std::vector<DroppedFrames> all;
  for (int source = 0; source < std::ssize(rig().sources); ++source) {
    const SourceStats& stats = impl_->pipeline->stats(source);
    for (size_t reason = 0; reason < kDropNames.size(); ++reason) {
      if (stats.drops[reason] == 0) continue;
      all.push_back(
          {rig().sources[static_cast<size_t>(source)].name, kDropNames[reason], stats.drops[reason], stats.frames});
    }
  }
  return all;
}

std::string WarpedTensors::why_none() const {
  std::vector<std::string> causes;
  for (const RigSource& source : rig().sources) {
    if (impl_->sources[source.name].sequence > 0) continue;
    causes.push_back(fmt::format("camera \"{}\" has no frames", source.name));
  }
  const bool has_sets = !causes.empty() && !rig().sets.empty();
  return fmt::format("{}{}", fmt::join(causes, "; "), has_sets ? ". The outputs of a set are made only together" : "");
}

const Frame* WarpedTensors::frame_of(const TensorSource& source) const {
  for (const Frame& frame : impl_->sources[impl_->source_name(source.camera)].recent) {
    if (source.history == 0 && frame.info.sequence == source.sequence) return &frame;
  }
  return nullptr;
}

const Rig& WarpedTensors::rig() const { return impl_->pipeline->rig(); }
bool WarpedTensors::rig_may_change() const { return recording().rig_may_change(); }
std::vector<std::filesystem::path> WarpedTensors::files() const { return recording().files(); }
const Problems& WarpedTensors::problems() const { return recording().problems(); }
Headway WarpedTensors::headway() const { return {"frame", impl_->frames, recording().expected_frames()}; }
const Recording& WarpedTensors::recording() const { return *impl_->recording; }
std::string WarpedTensors::backend_name() const { return impl_->backend_name; }

}  // namespace camwarp
