#include "selfdrive/daemon/saved_calibration.h"

#include <sstream>

#include "common/error.h"

namespace camwarp {
namespace {

constexpr int kVersion = 1;

std::string line_of(std::string_view key, const std::array<double, 3>& values) {
  return fmt::format("{} {} {} {}\n", key, values[0], values[1], values[2]);
}

}  // namespace

std::string SavedCalibration::to_text() const {
  return fmt::format("camwarp-calibration {}\nfingerprint {}\nid {}\n{}{}end\n", kVersion, fingerprint, calibration.id,
                     line_of("rpy_rad", calibration.rpy_rad),
                     calibration.position_m ? line_of("position_m", *calibration.position_m) : "");
}

SavedCalibration SavedCalibration::from_text(std::string_view text) {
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
  SavedCalibration saved;
  Calibration& calibration = saved.calibration;
  read("fingerprint", saved.fingerprint);
  read("id", calibration.id);
  read("rpy_rad", calibration.rpy_rad[0], calibration.rpy_rad[1], calibration.rpy_rad[2]);
  if ((in >> std::ws).peek() == 'p') {
    auto& [x, y, z] = calibration.position_m.emplace();
    read("position_m", x, y, z);
  }
  read("end");
  return saved;
}

}  // namespace camwarp
