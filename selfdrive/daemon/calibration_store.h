#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "selfdrive/daemon/calibration_files.h"
#include "selfdrive/rig/rig.h"

namespace camwarp {

// Which pose each camera is to have, across reloads and runs. A camera's own calibrations carry the fingerprint of its
// entry in the rig. A pose that is attached to a stream of frames carries none, and only covers the camera's own.
class CalibrationStore {
 public:
  enum class Origin { kRig, kSaved, kLive, kProvisional, kReplay };
  using FindKept = std::function<std::optional<Calibration>(std::string_view camera)>;

  // `directory` may be empty.
  explicit CalibrationStore(std::filesystem::path directory) : files_(std::move(directory)) {}

  // What a rig's cameras begin with: the calibrations in use, else those kept on the bus, else those saved, wherever
  // the camera's entry is the same as then.
  std::vector<Calibration> calibrations_for(const Rig& rig, const FindKept& find_kept);
  // From now on calibrations are for this rig's cameras. Those of changed cameras are set aside.
  void switch_to(const Rig& rig);

  // One of the camera's own, with what it leaves out filled in. Nothing if it was made for another entry of its camera,
  // is known already, or has been overtaken.
  std::optional<Calibration> complete(Calibration calibration);
  // Such a one, once the pipeline has accepted it. Id 0 forgets the camera's calibration, on disk too.
  void admit(const Calibration& calibration, Origin origin);
  void attach(const Calibration& calibration, const std::string& source);
  // True if a pose from that source covered the camera's own until now.
  bool detach(const std::string& camera, const std::string& source);
  // What to give a pipeline, in this order, so that the camera ends up with the pose that it should have.
  std::vector<Calibration> wanted(const std::string& camera) const;
  // One that has taken over.
  void on_in_use(const Calibration& calibration);
  // The camera's own that a later daemon should start from, or id 0. It always has the fingerprint.
  const Calibration& lasting(const std::string& camera) const { return entries_.at(camera).lasting; }

  void save_if_due(int64_t now_ns) { files_.write_if_due(now_ns); }
  std::string_view state_of(const std::string& camera) const;
  void add_warnings(std::vector<std::string>& warnings) const;

 private:
  struct Own {
    Calibration calibration;
    Origin origin = Origin::kRig;
  };

  struct Entry {
    uint64_t fingerprint = 0;
    Own own;                     // The latest that has taken over.
    std::optional<Own> pending;  // The latest admitted, until it has.
    Calibration lasting;
    std::string attached_by;              // The source whose pose may be covering the camera's own.
    std::optional<Calibration> attached;  // Unless one of the camera's own has come since.
    Origin in_use = Origin::kRig;
    // A sender may repeat a calibration that was made for an earlier entry.
    std::array<uint64_t, 2> set_aside_ids{};
    int64_t latest_publish_ns = 0;  // Of those admitted.
    std::string warning;

    const Calibration& last_word() const { return pending ? pending->calibration : own.calibration; }
    void begin_with(const Calibration& calibration, Origin origin);
    void forget_own();
  };

  Entry new_entry(const Rig& rig, const RigCamera& camera, const FindKept& find_kept);

  std::map<std::string, Entry> entries_;
  std::map<std::string, Entry> next_entries_;  // From calibrations_for() until switch_to().
  CalibrationFiles files_;
};

}  // namespace camwarp
