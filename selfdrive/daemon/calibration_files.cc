#include "selfdrive/daemon/calibration_files.h"

#include <array>
#include <locale>
#include <sstream>
#include <string_view>
#include <utility>

#include "common/clock.h"
#include "common/error.h"
#include "common/files.h"
#include "common/log.h"

namespace camwarp {
namespace {

constexpr int kVersion = 1;
// Calibrations come several times a second, and flash wears.
constexpr int64_t kWriteIntervalNs = 10 * kNsPerSecond;
constexpr size_t kMaxFileBytes = 4096;

std::string line_of(std::string_view key, const std::array<double, 3>& values) {
  return fmt::format("{} {} {} {}\n", key, values[0], values[1], values[2]);
}

std::string to_text(const Calibration& calibration) {
  return fmt::format("camwarp-calibration {}\nfingerprint {}\nid {}\n{}{}end\n", kVersion, calibration.fingerprint,
                     calibration.id, line_of("rpy_rad", calibration.rpy_rad),
                     calibration.position_m ? line_of("position_m", *calibration.position_m) : "");
}

Calibration from_text(const std::string& camera, std::string_view text) {
  // A stream reads neither "nan" nor "inf", nor a number too large.
  std::istringstream in{std::string(text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0))};
  in.imbue(std::locale::classic());
  const auto read = [&](std::string_view key, auto&... values) {
    std::string word;
    if (!((in >> word) >> ... >> values) || word != key) refuse("it is damaged or cut short at \"{}\"", key);
  };

  int version = 0;
  read("camwarp-calibration", version);
  if (version != kVersion) refuse("it is of version {}, and this release reads version {}", version, kVersion);
  Calibration calibration{.camera = camera};
  read("fingerprint", calibration.fingerprint);
  read("id", calibration.id);
  read("rpy_rad", calibration.rpy_rad[0], calibration.rpy_rad[1], calibration.rpy_rad[2]);
  if ((in >> std::ws).peek() == 'p') {
    auto& [x, y, z] = calibration.position_m.emplace();
    read("position_m", x, y, z);
  }
  read("end");
  if (calibration.id == 0) refuse("its id is 0");
  return calibration;
}

}  // namespace

CalibrationFiles::CalibrationFiles(std::filesystem::path directory) : directory_(std::move(directory)) {}

CalibrationFiles::~CalibrationFiles() {
  writer_.reset();
  unwritten_.merge(writing_);
  writing_ = std::move(unwritten_);
  write();
  if (!write_error_.empty()) log_warning("{}", write_error_);
}

std::filesystem::path CalibrationFiles::path_of(const std::string& camera) const {
  return directory_ / (camera + ".calibration");
}

std::optional<Calibration> CalibrationFiles::read(const std::string& camera) const {
  if (const auto change = unwritten_.find(camera); change != unwritten_.end()) return change->second;
  if (std::error_code error; directory_.empty() || !std::filesystem::exists(path_of(camera), error))
    return std::nullopt;
  return from_text(camera, read_file(path_of(camera), kMaxFileBytes));
}

std::filesystem::path CalibrationFiles::set_aside(const std::string& camera) const {
  const std::filesystem::path path = path_of(camera), aside = path.string() + ".unreadable";
  std::error_code error;
  std::filesystem::rename(path, aside, error);
  return error ? path : aside;
}

void CalibrationFiles::save(const Calibration& calibration) {
  if (!directory_.empty()) unwritten_[calibration.camera] = calibration;
}

void CalibrationFiles::remove(const std::string& camera) {
  if (directory_.empty()) return;
  unwritten_[camera].reset();
  next_write_ns_ = 0;
}

void CalibrationFiles::write_if_due(int64_t now_ns) {
  if (writer_ && writer_->is_busy()) return;
  warning_ = write_error_;
  if (now_ns < next_write_ns_ || (unwritten_.empty() && writing_.empty())) return;
  next_write_ns_ = now_ns + kWriteIntervalNs;
  unwritten_.merge(writing_);
  writing_ = std::exchange(unwritten_, {});
  if (!writer_) writer_.emplace("state writer", [this] { write(); });
  writer_->start();
}

void CalibrationFiles::write() {
  write_error_.clear();
  std::erase_if(writing_, [&](const Changes::value_type& change) {
    const auto& [camera, calibration] = change;
    try {
      if (calibration) {
        AtomicFile file(path_of(camera));
        file.append(to_text(*calibration));
        file.commit();
      } else {
        std::filesystem::remove(path_of(camera));
      }
      return true;
    } catch (const std::exception& error) {
      write_error_ = fmt::format("the calibration is in use but not saved: {}", error.what());
      return false;
    }
  });
}

}  // namespace camwarp
