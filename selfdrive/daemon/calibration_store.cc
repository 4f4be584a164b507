#include "selfdrive/daemon/calibration_store.h"

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "selfdrive/pipeline/pose_check.h"

namespace camwarp {
namespace {

std::string set_aside_warning(std::string_view camera) {
  return fmt::format("camera \"{}\" has changed in the rig, so its calibration is set aside", camera);
}

bool is_same_pose(const Calibration& a, const Calibration& b) {
  return a.id == b.id && a.rpy_rad == b.rpy_rad && a.position_m == b.position_m;
}

Calibration at_once(Calibration calibration) {
  calibration.from_capture_ns = kAtOnce;
  return calibration;
}

// A pose that suited the running rig's outputs may not suit the next one's.
void check_carried_pose(const Rig& rig, const Calibration& calibration) {
  try {
    check_pose(rig, calibration);
  } catch (const InputError& failure) {
    refuse("this rig does not fit the calibration in use, which `camwarp calibrate --camera {} --reset` ends: {}",
           calibration.camera, failure.what());
  }
}

}  // namespace

void CalibrationStore::Entry::begin_with(const Calibration& calibration, Origin origin) {
  own = {calibration, origin};
  lasting = calibration;
  in_use = origin;
  warning.clear();
}

void CalibrationStore::Entry::forget_own() {
  lasting = {.camera = lasting.camera, .fingerprint = fingerprint};
  own = {lasting};
  pending.reset();
}

std::vector<Calibration> CalibrationStore::calibrations_for(const Rig& rig, const FindKept& find_kept) {
  next_entries_.clear();
  std::vector<Calibration> calibrations;
  for (const RigCamera& camera : rig.cameras) {
    const auto old = entries_.find(camera.name);
    const bool is_unchanged = old != entries_.end() && old->second.fingerprint == camera.fingerprint();
    const Entry& entry = next_entries_[camera.name] = is_unchanged ? old->second : new_entry(rig, camera, find_kept);
    const bool is_covered = old != entries_.end() && old->second.attached;
    const Calibration& first = is_covered ? *old->second.attached : entry.own.calibration;
    if (first.id == 0) continue;
    if (is_unchanged || is_covered) check_carried_pose(rig, first);
    calibrations.push_back(first);
  }
  return calibrations;
}

CalibrationStore::Entry CalibrationStore::new_entry(const Rig& rig, const RigCamera& camera,
                                                    const FindKept& find_kept) {
  Entry entry{.fingerprint = camera.fingerprint(), .lasting = {.camera = camera.name}};
  entry.forget_own();
  const auto offer = [&](const Calibration& calibration, Origin origin) {
    if (calibration.fingerprint != entry.fingerprint) {
      entry.set_aside_ids[0] = calibration.id;
      if (entry.own.calibration.id == 0) entry.warning = set_aside_warning(camera.name);
    } else if (!is_same_pose(calibration, entry.own.calibration)) {
      try {
        check_pose(rig, calibration);
        entry.begin_with(calibration, origin);
      } catch (const InputError& failure) {
        entry.warning = fmt::format("a calibration is set aside, since {}", failure.what());
      }
    }
  };
  try {
    if (const std::optional<Calibration> saved = files_.read(camera.name)) offer(*saved, Origin::kSaved);
  } catch (const InputError& failure) {
    entry.warning = fmt::format("camera \"{}\" starts with the rig's pose: {} is set aside, since {}", camera.name,
                                files_.set_aside(camera.name).string(), failure.what());
  }
  try {
    if (const std::optional<Calibration> kept = find_kept(camera.name)) offer(*kept, Origin::kLive);
  } catch (const InputError& failure) {
    entry.warning = fmt::format("the calibration that was left on the bus is set aside: {}", failure.what());
  }
  return entry;
}

void CalibrationStore::switch_to(const Rig& rig) {
  for (const RigCamera& camera : rig.cameras) {
    Entry& next = next_entries_.at(camera.name);
    const auto old = entries_.find(camera.name);
    // The old rig ran on while the new one was planned.
    if (old != entries_.end() && old->second.fingerprint == next.fingerprint) {
      next = old->second;
      continue;
    }
    if (next.own.origin == Origin::kLive) files_.save(next.lasting);
    if (old == entries_.end()) continue;
    const Entry& latest = old->second;
    next.latest_publish_ns = latest.latest_publish_ns;
    next.attached_by = latest.attached_by;
    next.attached = latest.attached;
    if (next.attached) next.in_use = latest.in_use;
    if (latest.last_word().id == 0) continue;
    next.set_aside_ids[1] = latest.last_word().id;
    if (next.own.calibration.id == 0) next.warning = set_aside_warning(camera.name);
  }
  entries_ = std::exchange(next_entries_, {});
}

std::optional<Calibration> CalibrationStore::complete(Calibration calibration) {
  Entry& entry = entries_.at(calibration.camera);
  if (calibration.publish_ns < entry.latest_publish_ns) return std::nullopt;
  if (calibration.id == 0) {
    const bool is_known = calibration.publish_ns == entry.latest_publish_ns && entry.latest_publish_ns != 0;
    return is_known ? std::nullopt : std::optional(std::move(calibration));
  }
  if (calibration.fingerprint == 0) calibration.fingerprint = entry.fingerprint;
  if (calibration.fingerprint != entry.fingerprint || std::ranges::count(entry.set_aside_ids, calibration.id) > 0) {
    if (entry.own.calibration.id == 0) entry.warning = set_aside_warning(calibration.camera);
    return std::nullopt;
  }
  if (!calibration.position_m) calibration.position_m = entry.last_word().position_m;
  const bool is_known = is_same_pose(calibration, entry.last_word()) &&
                        (!entry.pending || calibration.from_capture_ns == entry.last_word().from_capture_ns);
  return is_known ? std::nullopt : std::optional(std::move(calibration));
}

void CalibrationStore::admit(const Calibration& calibration, Origin origin) {
  Entry& entry = entries_.at(calibration.camera);
  entry.latest_publish_ns = calibration.publish_ns;
  entry.attached.reset();
  if (calibration.id != 0) {
    entry.pending = {calibration, origin};
    return;
  }
  entry.forget_own();
  entry.warning.clear();
  files_.remove(calibration.camera);
}

void CalibrationStore::attach(const Calibration& calibration, const std::string& source) {
  Entry& entry = entries_.at(calibration.camera);
  entry.attached = calibration;
  entry.attached_by = source;
}

bool CalibrationStore::detach(const std::string& camera, const std::string& source) {
  Entry& entry = entries_.at(camera);
  if (entry.attached_by != source) return false;
  entry.attached.reset();
  entry.attached_by.clear();
  return true;
}

std::vector<Calibration> CalibrationStore::wanted(const std::string& camera) const {
  const Entry& entry = entries_.at(camera);
  if (entry.attached) return {*entry.attached};
  std::vector<Calibration> calibrations = {at_once(entry.own.calibration)};
  if (entry.pending) calibrations.push_back(entry.pending->calibration);
  return calibrations;
}

void CalibrationStore::on_in_use(const Calibration& calibration) {
  Entry& entry = entries_.at(calibration.camera);
  if (calibration.id == 0 || calibration.fingerprint == 0) {
    entry.in_use = calibration.id == 0 ? Origin::kRig : Origin::kReplay;
    return;
  }
  // In a flood, one that has been overtaken may still take over for a moment. After a reset it counts for nothing.
  if (entry.pending && !is_same_pose(calibration, entry.own.calibration)) {
    entry.own = {calibration, entry.pending->origin};
    entry.warning.clear();
    if (entry.own.origin == Origin::kLive) files_.save(entry.lasting = calibration);
  }
  if (entry.pending && is_same_pose(calibration, entry.pending->calibration)) entry.pending.reset();
  entry.in_use = entry.own.origin;
}

std::string_view CalibrationStore::state_of(const std::string& camera) const {
  switch (entries_.at(camera).in_use) {
    case Origin::kSaved:
      return "saved";
    case Origin::kLive:
      return "live";
    case Origin::kProvisional:
      return "provisional";
    case Origin::kReplay:
      return "replay";
    case Origin::kRig:
      break;
  }
  return "rig";
}

void CalibrationStore::add_warnings(std::vector<std::string>& warnings) const {
  for (const auto& [camera, entry] : entries_) {
    if (!entry.warning.empty()) warnings.push_back(entry.warning);
  }
  if (!files_.warning().empty()) warnings.push_back(files_.warning());
}

}  // namespace camwarp
