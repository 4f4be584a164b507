#include "selfdrive/recordings/offline_run.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "common/stop_signal.h"
#include "selfdrive/pipeline/open_backend.h"
#include "selfdrive/pipeline/pipeline.h"
#include "selfdrive/recordings/start.h"

namespace camwarp {

struct OfflineRun::Impl final : TensorSink {
  Impl(std::unique_ptr<Recording> input, std::string_view backend)
      : described(describe_tensors(input->rig())),
        in_making(described.size()),
        made_counts(described.size()),
        sequences(input->rig().sources.size()),
        last_warm_up(sequences.size()),
        pipeline(input->rig(), open_backend(input->rig(), backend).backend, *this),
        recording(read_ahead(std::move(input))) {
    const std::vector<int> fed = recording->sources();
    for (int source = 0; source < std::ssize(sequences); ++source) {
      if (std::ranges::find(fed, source) == fed.end()) pipeline.end_source(source);
    }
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
    info.sequence = ++made_counts[static_cast<size_t>(tensor)];
    made.push_back({info, std::exchange(in_making[static_cast<size_t>(tensor)], {})});
  }

  // Judged by its frames and not by when it was made, since a frame may wait for its partner.
  bool is_warm_up(const TensorInfo& info) const {
    if (frames == 0) return true;
    if (std::ranges::none_of(info.sources, [](const TensorSource& source) { return source.history == 0; }))
      return false;
    const Rig& rig = pipeline.rig();
    return std::ranges::all_of(info.sources, [&](const TensorSource& source) {
      const int stream = rig.cameras[static_cast<size_t>(rig.find_camera(source.camera))].source;
      return source.sequence <= last_warm_up[static_cast<size_t>(stream)];
    });
  }

  void take(const RecordedFrame& frame) {
    const auto source = static_cast<size_t>(frame.source);
    Frame input = frame.frame;
    input.info.sequence = ++sequences[source];
    if (frame.warm_up) {
      last_warm_up[source] = sequences[source];
    } else {
      ++frames;
    }
    pipeline.push(frame.source, input);
    pipeline.process();
  }

  void take(const Calibration& calibration) { pipeline.calibrate(calibration); }

  void take(const SourceEnd& end) {
    pipeline.end_source(end.source);
    pipeline.process();
  }

  std::vector<TensorInfo> described;
  std::vector<std::vector<uint8_t>> in_making;
  std::vector<std::vector<uint8_t>> spares;
  std::deque<Tensor> made;
  std::vector<uint64_t> made_counts;
  std::vector<uint64_t> sequences;     // By source.
  std::vector<uint64_t> last_warm_up;  // By source: the sequence number of its last warm-up frame.
  WholeSets sets;
  int64_t frames = 0;
  bool ended = false;
  Pipeline pipeline;
  std::unique_ptr<Recording> recording;  // Last, because choosing a backend may fork and must come before its thread.
};

OfflineRun::OfflineRun(std::unique_ptr<Recording> recording, std::string_view backend)
    : impl_(std::make_unique<Impl>(std::move(recording), backend)) {}

OfflineRun::~OfflineRun() = default;

bool OfflineRun::next(Tensor& tensor) {
  Impl& run = *impl_;
  if (!tensor.bytes.empty() && run.spares.size() < run.described.size())
    run.spares.push_back(std::exchange(tensor.bytes, {}));
  while (run.made.empty() && !run.ended && !stop_signalled()) {
    if (const std::optional<RecordedItem> item = run.recording->next()) {
      std::visit([&](const auto& content) { run.take(content); }, *item);
    } else {
      run.pipeline.flush();
      run.ended = true;
    }
  }
  if (run.made.empty()) return false;
  tensor = std::move(run.made.front());
  run.made.pop_front();
  return true;
}

const Recording& OfflineRun::recording() const { return *impl_->recording; }
const Pipeline& OfflineRun::pipeline() const { return impl_->pipeline; }
int64_t OfflineRun::frames() const { return impl_->frames; }

}  // namespace camwarp
