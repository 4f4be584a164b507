#include "selfdrive/recordings/cwlog/log_window.h"

#include <algorithm>

#include "common/error.h"

namespace camwarp {

LogWindow::LogWindow(std::unique_ptr<LogReader> reader) : reader_(std::move(reader)) {
  // Records before the first rig are there only if the chunk that held theirs is damaged, and cannot be used.
  while (std::optional<LogRecord> record = reader_->next()) {
    if (const auto* rig = std::get_if<RunningRig>(&*record)) {
      first_rig_ = rigs_.add(rig->run_id, *rig);
      upcoming_.push_back(std::move(*record));
      fill();
      return;
    }
  }
  refuse("{} holds nothing that can be played: no whole chunk has its rig", reader_->name());
}

std::optional<LogRecord> LogWindow::next() {
  fill();
  if (upcoming_.empty()) return std::nullopt;
  LogRecord record = std::move(upcoming_.front());
  upcoming_.pop_front();
  // A publisher may use an id again for another pose; then the latest so far is meant.
  const auto renew = [&](const Calibration& calibration) {
    calibrations_.add({calibration.camera, calibration.id}, {}).calibration = calibration;
  };
  if (const auto* tensor = std::get_if<LoggedTensor>(&record)) {
    for (const Calibration& calibration : tensor->info.calibrations) renew(calibration);
  }
  return record;
}

void LogWindow::fill() {
  while (upcoming_.size() < kRecordsAhead) {
    std::optional<LogRecord> record = reader_->next();
    if (!record) return;
    if (const auto* rig = std::get_if<RunningRig>(&*record)) {
      rigs_.add(rig->run_id, *rig);
    } else if (const auto* frame = std::get_if<LoggedFrame>(&*record)) {
      frames_.add(key_of(frame->source, frame->info, frame->info.sequence != kNotFromBus), *frame);
    } else if (const auto* calibration = std::get_if<Calibration>(&*record)) {
      calibrations_.add({calibration->camera, calibration->id}, {*calibration});
    } else if (const auto* tensor = std::get_if<LoggedTensor>(&*record)) {
      note(tensor->info);
    }
    upcoming_.push_back(std::move(*record));
  }
}

void LogWindow::note(const TensorInfo& tensor) {
  used_runs_.add(tensor.run_id, true);
  for (const Calibration& calibration : tensor.calibrations) {
    calibrations_.add({calibration.camera, calibration.id}, {calibration}).used = true;
    for (const TensorSource& source : tensor.sources) {
      if (source.history == 0 && source.camera == calibration.camera) {
        for (const bool from_bus : {true, false}) {
          FrameUse& use = used_for_frame_.add(key_of(source.camera, source, from_bus), {tensor.run_id, calibration});
          std::ranges::copy_if(tensor.calibrations, std::back_inserter(use.of_missing), [&](const Calibration& other) {
            return std::ranges::count(tensor.missing_cameras, other.camera) > std::ranges::count(use.of_missing, other);
          });
        }
      }
    }
  }
}

const LoggedFrame* LogWindow::find_frame(const std::string& source, const TensorSource& wanted) const {
  const LoggedFrame* frame = frames_.find(key_of(source, wanted, true));
  return frame != nullptr ? frame : frames_.find(key_of(source, wanted, false));
}

const Calibration* LogWindow::find_calibration(const std::string& camera, uint64_t id) const {
  const KnownCalibration* known = calibrations_.find({camera, id});
  return known != nullptr ? &known->calibration : nullptr;
}

const FrameUse* LogWindow::use_of(const std::string& camera, const FrameInfo& frame) const {
  return used_for_frame_.find(key_of(camera, frame, frame.sequence != kNotFromBus));
}

bool LogWindow::was_used(const Calibration& calibration) const {
  const KnownCalibration* known = calibrations_.find({calibration.camera, calibration.id});
  return known != nullptr && known->used;
}

}  // namespace camwarp
