#include "selfdrive/recordings/cwlog/rebuilt_tensors.h"

#include <algorithm>

#include "common/error.h"
#include "common/hash.h"
#include "selfdrive/pipeline/open_backend.h"

namespace camwarp {

RebuiltTensors::RebuiltTensors(const RecordingOptions& options, std::string_view backend) : RecordedTensors(options) {
  if (log_.first_rig().frame_streams.empty()) {
    refuse("{} holds no camera frames to rebuild its tensors from. Record with --with-frames.", options.path);
  }
  backend_ = open_backend(rig(), backend).backend;
}

bool RebuiltTensors::next(Tensor& tensor) {
  constexpr int64_t kMaxListed = 10;
  while (std::optional<LoggedTensor> record = next_record()) {
    tensor.info = std::move(record->info);
    Tally& tally = tallies_[tensor.info.output];
    if (!rebuild(tensor)) {
      ++tally.unverifiable;
      continue;
    }
    const uint64_t hash = hash_bytes(tensor.bytes);
    if (hash == record->hash) {
      ++tally.matched;
    } else if (++tally.differed <= kMaxListed) {
      log_error("output \"{}\", tensor {}: recorded with hash {:016x} but rebuilt with {:016x}", tensor.info.output,
                tensor.info.sequence, record->hash, hash);
    }
    return true;
  }
  return false;
}

bool RebuiltTensors::rebuild(Tensor& tensor) {
  if (tensor.info.run_id != running_rig().run_id) return false;
  if (renderer_rig_ != rig_) {
    renderer_ = std::make_unique<TensorRenderer>(*rig_, *backend_);
    renderer_rig_ = rig_;
  }
  if (tensor.info.byte_count() > rig_->settings.memory_budget_bytes) {
    refuse("the log holds a tensor of {} bytes, which its rig cannot have made", tensor.info.byte_count());
  }
  tensor.bytes.resize(tensor.info.byte_count());
  lent_.clear();
  return renderer_->render(
      tensor.info, [&](int source, const TensorSource& wanted) { return find_frame(source, wanted); },
      [&](const TensorSource& wanted) { return log_.find_calibration(wanted.camera, wanted.calibration_id); },
      tensor.bytes);
}

const Frame* RebuiltTensors::find_frame(int source, const TensorSource& wanted) {
  constexpr size_t kMaxUnpackedBytes = size_t{128} << 20;
  constexpr size_t kMaxUnpackedFrames = 64;
  const LoggedFrame* logged = log_.find_frame(rig_->sources[static_cast<size_t>(source)].name, wanted);
  if (logged == nullptr) return nullptr;
  if (std::exchange(lent_history_, wanted.history) != wanted.history) lent_.clear();

  const auto found = std::ranges::find_if(unpacked_, [&](const auto& entry) {
    return entry->blob.segment == logged->blob.segment && entry->blob.offset == logged->blob.offset;
  });
  if (found != unpacked_.end()) return &lent_.emplace_back(*found)->frame;

  const std::optional<Frame> picture = log_.reader().read(*logged);
  if (!picture) return nullptr;
  lent_.push_back(unpacked_.emplace_back(std::make_shared<UnpackedFrame>(UnpackedFrame{logged->blob, *picture})));
  unpacked_bytes_ += picture->buffer.bytes.size();
  while (unpacked_bytes_ > kMaxUnpackedBytes || unpacked_.size() > kMaxUnpackedFrames) {
    unpacked_bytes_ -= unpacked_.front()->frame.buffer.bytes.size();
    unpacked_.pop_front();
  }
  return &lent_.back()->frame;
}

}  // namespace camwarp
