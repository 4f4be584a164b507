#include "selfdrive/daemon/calibration_inputs.h"

namespace camwarp {
namespace {

constexpr int64_t kWarningNs = 10 * kNsPerSecond;

std::vector<std::string> camera_names(const Rig& rig) {
  std::vector<std::string> names;
  for (const RigCamera& camera : rig.cameras) names.push_back(camera.name);
  return names;
}

}  // namespace

CalibrationInputs::CalibrationInputs(const Bus& bus, const Rig& rig, CalibrationStore& store)
    : store_(store), subscriber_(bus, camera_names(rig)) {
  follow_openpilot(rig);
}

void CalibrationInputs::switch_to(const Rig& rig) {
  subscriber_.set_cameras(camera_names(rig));
  follow_openpilot(rig);
}

// openpilot has one calibration for both cameras that face the road.
void CalibrationInputs::follow_openpilot(const Rig& rig) {
  openpilot_cameras_.clear();
  for (const RigCamera& camera : rig.cameras) {
    const std::optional<VisionIpcSource>& source = rig.sources[camera.source].visionipc;
    if (source && source->calibration && source->stream != VisionStream::kDriver)
      openpilot_cameras_.push_back(camera.name);
  }
  openpilot_.reset();
  if (!openpilot_cameras_.empty()) openpilot_.emplace();
}

void CalibrationInputs::add_to(WaitSet& waits) const {
  waits.add_fd(subscriber_.fd());
  if (openpilot_) waits.add_deadline(openpilot_->due_ns());
}

void CalibrationInputs::pull(Pipeline& pipeline, int64_t now_ns, const WaitSet* waits) {
  if (waits == nullptr || waits->is_ready(subscriber_.fd())) {
    while (const Calibration* next = subscriber_.next()) apply(pipeline, *next, CalibrationStore::Origin::kLive);
  }
  if (!openpilot_ || now_ns < openpilot_->due_ns()) return;
  const std::optional<openpilot::LiveCalibration> live = openpilot_->next(now_ns);
  if (!live) return;
  // Like modeld, use it whatever its status. But only a finished one is worth starting from.
  const bool is_finished = live->status == openpilot::CalibrationStatus::kCalibrated;
  const uint64_t id = random_id();
  for (const std::string& camera : openpilot_cameras_) {
    Calibration calibration = openpilot_calibration(camera, live->rpy_rad);
    calibration.id = id;
    calibration.publish_ns = now_ns;
    apply(pipeline, calibration,
          is_finished ? CalibrationStore::Origin::kLive : CalibrationStore::Origin::kProvisional);
  }
}

void CalibrationInputs::apply(Pipeline& pipeline, const Calibration& calibration, CalibrationStore::Origin origin) {
  if (!store_.is_news(calibration, origin)) return;
  try {
    pipeline.calibrate(calibration);
    store_.admit(calibration, origin);
  } catch (const InputError& error) {
    ++refused_;
    last_error_ = error.what();
  }
}

void CalibrationInputs::report(int64_t now_ns, Status& status) {
  const std::array<uint64_t, 3> counts = {subscriber_.rejected(), openpilot_ ? openpilot_->rejected() : 0, refused_};
  for (size_t origin = 0; origin < counts.size(); ++origin) {
    if (counts[origin] <= reported_[origin]) continue;
    warning_ = origin == 0 ? subscriber_.last_error() : origin == 1 ? openpilot_->last_error() : last_error_;
    warning_ends_ns_ = now_ns + kWarningNs;
  }
  reported_ = counts;
  status.rejected.push_back({"calibrations", counts[0] + counts[1] + counts[2]});
  if (now_ns < warning_ends_ns_) status.warnings.push_back("a calibration was rejected: " + warning_);
}

}  // namespace camwarp
