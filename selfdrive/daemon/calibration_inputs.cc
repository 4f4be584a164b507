#include "selfdrive/daemon/calibration_inputs.h"

#include <algorithm>

#include "selfdrive/pipeline/pose_check.h"

namespace camwarp {
namespace {

using Origin = CalibrationStore::Origin;

constexpr int64_t kRejectionWarningNs = 10 * kNsPerSecond;
constexpr int64_t kKeepIntervalNs = 100 * kNsPerMs;
constexpr int64_t kKeepRetryNs = 10 * kNsPerSecond;

}  // namespace

CalibrationInputs::CalibrationInputs(const Bus& bus, std::filesystem::path state_directory)
    : store_(std::move(state_directory)), subscriber_(bus, {}) {}

CalibrationInputs::~CalibrationInputs() { write_kept(); }

std::vector<Calibration> CalibrationInputs::calibrations_for(const Rig& rig) {
  return store_.calibrations_for(rig, [this](std::string_view camera) { return subscriber_.kept(camera); });
}

void CalibrationInputs::switch_to(Pipeline& pipeline, int64_t now_ns) {
  const Rig& rig = pipeline.rig();
  store_.switch_to(rig);
  std::vector<std::string> names;
  for (const RigCamera& camera : rig.cameras) names.push_back(camera.name);
  subscriber_.set_cameras(names);
  for (const RigCamera& camera : rig.cameras) {
    subscriber_.keep(store_.lasting(camera.name));
    for (const Calibration& calibration : store_.wanted(camera.name)) {
      const Calibration& planned = pipeline.calibration(rig.camera_index(camera.name));
      if (calibration.id != planned.id || (calibration.id != 0 && calibration.rpy_rad != planned.rpy_rad)) {
        pipeline.calibrate(calibration);
      }
    }
  }
  follow_openpilot(rig);
  pull(pipeline, now_ns);
  write_kept();
}

// openpilot has one calibration for both cameras that face the road.
void CalibrationInputs::follow_openpilot(const Rig& rig) {
  openpilot_cameras_.clear();
  for (const RigCamera& camera : rig.cameras) {
    const std::optional<VisionIpcSource>& source = rig.sources[camera.source].visionipc;
    if (source && source->calibration && source->stream != VisionStream::kDriver) {
      openpilot_cameras_.push_back(camera.name);
    }
  }
  openpilot_.reset();
  counted_of_openpilot_ = 0;
  if (!openpilot_cameras_.empty()) openpilot_ = std::make_unique<openpilot::CalibrationFeed>();
}

void CalibrationInputs::add_to(WaitSet& waits) const {
  waits.add_fd(subscriber_.fd());
  if (openpilot_) waits.add_deadline(openpilot_->due_ns());
  if (subscriber_.has_unwritten()) waits.add_deadline(next_keep_ns_);
}

void CalibrationInputs::pull(Pipeline& pipeline, int64_t now_ns, const WaitSet* waits) {
  if (waits == nullptr || waits->is_ready(subscriber_.fd())) {
    while (const Calibration* next = subscriber_.next()) take_own(pipeline, *next, Origin::kLive);
    reject(subscriber_.last_error(), subscriber_.rejected() - std::exchange(counted_of_bus_, subscriber_.rejected()));
  }
  if (!openpilot_ || now_ns < openpilot_->due_ns()) return;
  const std::optional<openpilot::LiveCalibration> live = openpilot_->next(now_ns);
  reject(openpilot_->last_error(),
         openpilot_->rejected() - std::exchange(counted_of_openpilot_, openpilot_->rejected()));
  if (!live) return;
  // Like modeld, use it whatever its status. But only a finished one is worth starting from.
  const bool is_finished = live->status == openpilot::CalibrationStatus::kCalibrated;
  const uint64_t id = random_id();
  for (const std::string& camera : openpilot_cameras_) {
    Calibration calibration = openpilot_calibration(camera, live->rpy_rad);
    calibration.id = id;
    calibration.publish_ns = now_ns;
    take_own(pipeline, calibration, is_finished ? Origin::kLive : Origin::kProvisional);
  }
}

void CalibrationInputs::take_own(Pipeline& pipeline, const Calibration& heard, Origin origin) {
  const std::optional<Calibration> calibration = store_.complete(heard);
  if (!calibration) return;
  try {
    if (calibration->id != 0) check_pose(pipeline.rig(), *calibration, pipeline.calibrations());
    pipeline.calibrate(*calibration);
  } catch (const InputError& error) {
    return reject(error.what());
  }
  store_.admit(*calibration, origin);
  if (calibration->id == 0) subscriber_.keep(store_.lasting(calibration->camera));
}

void CalibrationInputs::take_attached(Pipeline& pipeline, const std::string& source,
                                      std::span<const Calibration> attached, bool is_new_stream) {
  if (is_new_stream) end_attached(pipeline, source, attached);
  for (Calibration calibration : attached) {
    if (pipeline.rig().find_camera(calibration.camera) < 0) continue;
    calibration.fingerprint = 0;
    try {
      pipeline.calibrate(calibration);
      store_.attach(calibration, source);
      has_changed_owner_ |= is_new_stream;
    } catch (const InputError& error) {
      reject(error.what());
    }
  }
}

void CalibrationInputs::end_attached(Pipeline& pipeline, const std::string& source,
                                     std::span<const Calibration> renewed) {
  for (const RigCamera& camera : pipeline.rig().cameras) {
    if (std::ranges::count(renewed, camera.name, &Calibration::camera) > 0 || !store_.detach(camera.name, source))
      continue;
    for (const Calibration& calibration : store_.wanted(camera.name)) pipeline.calibrate(calibration);
    has_changed_owner_ = true;
  }
}

void CalibrationInputs::on_in_use(const Calibration& calibration) {
  store_.on_in_use(calibration);
  if (calibration == store_.lasting(calibration.camera)) subscriber_.keep(calibration);
}

void CalibrationInputs::keep_if_due(int64_t now_ns) {
  if (now_ns < next_keep_ns_ || !subscriber_.has_unwritten()) return;
  write_kept();
  next_keep_ns_ = now_ns + (keep_warning_.empty() ? kKeepIntervalNs : kKeepRetryNs);
}

void CalibrationInputs::write_kept() {
  try {
    subscriber_.write_kept();
    keep_warning_.clear();
  } catch (const std::runtime_error& error) {
    keep_warning_ = fmt::format("the calibration is in use but not kept on the bus: {}", error.what());
  }
}

void CalibrationInputs::reject(const std::string& cause, uint64_t count) {
  rejected_ += count;
  if (count > 0) last_error_ = cause;
}

void CalibrationInputs::report(int64_t now_ns, Status& status) {
  for (CameraStatus& camera : status.cameras) camera.calibration_state = store_.state_of(camera.name);
  store_.add_warnings(status.warnings);
  if (!keep_warning_.empty()) status.warnings.push_back(keep_warning_);
  if (std::exchange(reported_, rejected_) != rejected_) warning_ends_ns_ = now_ns + kRejectionWarningNs;
  status.rejected.push_back({"calibrations", rejected_});
  if (now_ns < warning_ends_ns_) status.warnings.push_back("a calibration was rejected: " + last_error_);
}

}  // namespace camwarp
