#include "selfdrive/daemon/calibration_store.h"

#include <algorithm>

#include "common/clock.h"
#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "selfdrive/pipeline/types.h"

namespace camwarp {
namespace {

// Calibrations come several times a second, and flash wears.
constexpr int64_t kSaveIntervalNs = 10 * kNsPerSecond;
constexpr size_t kMaxFileBytes = 4096;
constexpr std::array<std::string_view, 5> kOriginNames = {"rig", "saved", "live", "provisional", "replay"};

}  // namespace

CalibrationStore::CalibrationStore(std::filesystem::path directory) : directory_(std::move(directory)) {}

CalibrationStore::~CalibrationStore() {
  writer_.reset();
  unsaved_.merge(writing_);
  writing_ = std::move(unsaved_);
  write_files();
  if (!write_error_.empty()) log_warning("{}", write_error_);
}

std::vector<Calibration> CalibrationStore::calibrations_for(const Rig& rig) {
  next_entries_.clear();
  std::vector<Calibration> calibrations;
  for (const RigCamera& camera : rig.cameras) {
    const Entry& entry = next_entries_[camera.name] = entry_for(camera);
    if (entry.in_use.id != 0) calibrations.push_back(entry.in_use);
  }
  return calibrations;
}

void CalibrationStore::switch_to(const Rig& rig) {
  for (const RigCamera& camera : rig.cameras) {
    const auto old = entries_.find(camera.name);
    if (old == entries_.end()) continue;
    // The old rig ran on while the new one was planned.
    const Entry& latest = old->second;
    Entry& next = next_entries_.at(camera.name);
    next.latest_publish_ns = latest.latest_publish_ns;
    const Calibration& last_word = latest.pending ? *latest.pending : latest.in_use;
    if (latest.fingerprint != next.fingerprint) {
      if (last_word.id != 0) next.set_aside_ids[1] = last_word.id;
    } else if (last_word.id != next.in_use.id) {
      next.pending = last_word;
      next.pending_origin = latest.pending ? latest.pending_origin : latest.origin;
    }
  }
  entries_ = std::exchange(next_entries_, {});
}

CalibrationStore::Entry CalibrationStore::entry_for(const RigCamera& camera) {
  const auto old = entries_.find(camera.name);
  if (old != entries_.end() && old->second.fingerprint == camera.fingerprint()) return old->second;
  Entry entry{.fingerprint = camera.fingerprint()};
  if (old != entries_.end()) {
    entry.set_aside_ids = old->second.set_aside_ids;
    if (old->second.in_use.id != 0) {
      entry.warning = fmt::format("camera \"{}\" has changed in the rig, so its calibration is set aside", camera.name);
    }
  }
  if (!directory_.empty()) load(camera, entry);
  return entry;
}

void CalibrationStore::load(const RigCamera& camera, Entry& entry) const {
  const std::filesystem::path path = path_of(camera.name);
  std::error_code error;
  if (!std::filesystem::exists(path, error)) return;
  try {
    SavedCalibration saved = SavedCalibration::from_text(read_file(path, kMaxFileBytes));
    saved.calibration.camera = camera.name;
    if (saved.calibration.id == 0 || !pose_of(camera, saved.calibration).is_valid()) refuse("it holds no valid pose");
    if (saved.fingerprint == entry.fingerprint) {
      entry.in_use = saved.calibration;
      entry.origin = Origin::kSaved;
      entry.warning.clear();
    } else {
      entry.set_aside_ids[0] = saved.calibration.id;
      entry.warning = fmt::format("camera \"{}\" has changed in the rig, so its calibration is set aside", camera.name);
    }
  } catch (const InputError& failure) {
    // It may be a later release's, so the next save must not replace it.
    const std::string aside = path.string() + ".unreadable";
    std::filesystem::rename(path, aside, error);
    entry.warning = fmt::format("camera \"{}\" starts with the rig's pose: {} is set aside, since {}", camera.name,
                                error ? path.string() : aside, failure.what());
  }
}

bool CalibrationStore::is_news(const Calibration& calibration, Origin origin) const {
  const auto found = entries_.find(calibration.camera);
  if (found == entries_.end()) return false;
  if (origin == Origin::kReplay) return true;
  const Entry& entry = found->second;
  if (calibration.publish_ns < entry.latest_publish_ns) return false;
  if (calibration.id == 0) return true;
  const Calibration& in_use = entry.in_use;
  const bool is_in_use = !entry.pending && calibration.id == in_use.id && calibration.rpy_rad == in_use.rpy_rad &&
                         calibration.position_m == in_use.position_m;
  return !is_in_use && std::ranges::count(entry.set_aside_ids, calibration.id) == 0;
}

void CalibrationStore::admit(const Calibration& calibration, Origin origin) {
  Entry& entry = entries_.at(calibration.camera);
  entry.pending = calibration;
  entry.pending_origin = origin;
  // A replay's calibrations have their log's times.
  entry.latest_publish_ns = origin == Origin::kReplay ? boottime_ns() : calibration.publish_ns;
}

std::vector<Calibration> CalibrationStore::pending() const {
  std::vector<Calibration> calibrations;
  for (const auto& [camera, entry] : entries_) {
    if (entry.pending) calibrations.push_back(*entry.pending);
  }
  return calibrations;
}

void CalibrationStore::on_in_use(const Calibration& calibration) {
  Entry& entry = entries_.at(calibration.camera);
  entry.in_use = calibration;
  entry.origin = calibration.id == 0 ? Origin::kRig : entry.pending_origin;
  entry.warning.clear();
  if (entry.pending && entry.pending->id == calibration.id) entry.pending.reset();
  if (entry.origin == Origin::kLive && !directory_.empty()) {
    unsaved_[calibration.camera] = {calibration, entry.fingerprint};
  }
}

void CalibrationStore::save_if_due(int64_t now_ns) {
  if (writer_ && writer_->is_busy()) return;
  save_warning_ = write_error_;
  if (now_ns < next_save_ns_ || (unsaved_.empty() && writing_.empty())) return;
  next_save_ns_ = now_ns + kSaveIntervalNs;
  unsaved_.merge(writing_);
  writing_ = std::exchange(unsaved_, {});
  if (!writer_) writer_.emplace("state writer", [this] { write_files(); });
  writer_->start();
}

void CalibrationStore::write_files() {
  write_error_.clear();
  std::erase_if(writing_, [&](const auto& camera_and_saved) {
    try {
      AtomicFile file(path_of(camera_and_saved.first));
      file.append(camera_and_saved.second.to_text());
      file.commit();
      return true;
    } catch (const std::exception& error) {
      write_error_ = fmt::format("the calibration is in use but not saved: {}", error.what());
      return false;
    }
  });
}

std::filesystem::path CalibrationStore::path_of(const std::string& camera) const {
  return directory_ / (camera + ".calibration");
}

std::string_view CalibrationStore::state_of(const std::string& camera) const {
  return kOriginNames[static_cast<size_t>(entries_.at(camera).origin)];
}

void CalibrationStore::add_warnings(std::vector<std::string>& warnings) const {
  for (const auto& [camera, entry] : entries_) {
    if (!entry.warning.empty()) warnings.push_back(entry.warning);
  }
  if (!save_warning_.empty()) warnings.push_back(save_warning_);
}

}  // namespace camwarp
