#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "selfdrive/daemon/saved_calibration.h"
#include "selfdrive/pipeline/worker.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

// Each camera's calibration across reloads and, given a directory, across runs. Files are written on another thread.
class CalibrationStore {
 public:
  enum class Origin { kRig, kSaved, kLive, kProvisional, kReplay };

  // `directory` may be empty.
  explicit CalibrationStore(std::filesystem::path directory);
  // Saves what is not yet saved.
  ~CalibrationStore();

  // What a rig's cameras begin with: the calibrations in use or else those saved, wherever the camera's entry is the
  // same as then.
  std::vector<Calibration> calibrations_for(const Rig& rig);
  // From now on calibrations are for this rig's cameras. Those of changed cameras are set aside.
  void switch_to(const Rig& rig);

  // False if it was made for an earlier entry of its camera, is in use already, or has been overtaken.
  bool is_news(const Calibration& calibration, Origin origin) const;
  // One that the pipeline has accepted.
  void admit(const Calibration& calibration, Origin origin);
  // The latest admitted that have not taken over.
  std::vector<Calibration> pending() const;
  // One that has taken over. It is to be saved if it is kLive.
  void on_in_use(const Calibration& calibration);
  void save_if_due(int64_t now_ns);

  std::string_view state_of(const std::string& camera) const;
  void add_warnings(std::vector<std::string>& warnings) const;

 private:
  struct Entry {
    uint64_t fingerprint = 0;
    Calibration in_use;
    Origin origin = Origin::kRig;
    std::optional<Calibration> pending;
    Origin pending_origin = Origin::kRig;
    // The bus keeps each camera's latest calibration, and delivers it again after a start or a reload.
    std::array<uint64_t, 2> set_aside_ids{};
    int64_t latest_publish_ns = 0;  // Of those admitted.
    std::string warning;
  };

  Entry entry_for(const RigCamera& camera);
  void load(const RigCamera& camera, Entry& entry) const;
  std::filesystem::path path_of(const std::string& camera) const;
  void write_files();

  const std::filesystem::path directory_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, Entry> next_entries_;  // From calibrations_for() until switch_to().
  std::map<std::string, SavedCalibration> unsaved_;
  std::map<std::string, SavedCalibration> writing_;  // The writer's, while it is busy. What failed stays here.
  std::string write_error_;                          // Likewise.
  std::string save_warning_;
  int64_t next_save_ns_ = 0;
  std::optional<Worker> writer_;
};

}  // namespace camwarp
