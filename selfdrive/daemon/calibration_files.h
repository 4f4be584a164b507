#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "msgs/messages.h"
#include "selfdrive/pipeline/worker.h"

namespace camwarp {

// The calibrations in a state directory, one file for each camera. They are written on another thread.
class CalibrationFiles {
 public:
  // With no directory it keeps nothing.
  explicit CalibrationFiles(std::filesystem::path directory);
  // Writes what is not yet written.
  ~CalibrationFiles();

  // Throws InputError for a file that is damaged, or of a later version.
  std::optional<Calibration> read(const std::string& camera) const;
  // Renames such a file, so that no save replaces it. Returns where it is now.
  std::filesystem::path set_aside(const std::string& camera) const;

  void save(const Calibration& calibration);
  void remove(const std::string& camera);
  void write_if_due(int64_t now_ns);
  const std::string& warning() const { return warning_; }

 private:
  using Changes = std::map<std::string, std::optional<Calibration>>;  // By camera; nothing removes its file.

  std::filesystem::path path_of(const std::string& camera) const;
  void write();

  const std::filesystem::path directory_;
  Changes unwritten_;
  Changes writing_;          // The writer's, while it is busy. What failed stays here.
  std::string write_error_;  // Likewise.
  std::string warning_;
  int64_t next_write_ns_ = 0;
  std::optional<Worker> writer_;
};

}  // namespace camwarp
