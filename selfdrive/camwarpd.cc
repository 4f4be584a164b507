#include <cstdlib>

#include "common/error.h"
#include "common/flags.h"
#include "msgs/bus.h"
#include "selfdrive/daemon/daemon.h"
#include "selfdrive/pipeline/open_backend.h"

namespace camwarp {
namespace {

// systemd lists several directories with colons; the first is the service's own.
std::filesystem::path directory_from(const char* variable) {
  const char* value = std::getenv(variable);
  const std::string_view list = value != nullptr ? value : "";
  return list.substr(0, list.find(':'));
}

std::filesystem::path cache_directory() {
  if (auto own = directory_from("CACHE_DIRECTORY"); !own.empty()) return own;
  if (const auto shared = directory_from("XDG_CACHE_HOME"); !shared.empty()) return shared / "camwarp";
  if (const auto home = directory_from("HOME"); !home.empty()) return home / ".cache/camwarp";
  return {};
}

int run(int argc, char** argv) {
  std::string config;
  std::string bus;
  std::string backend = "auto";
  std::string state_dir = directory_from("STATE_DIRECTORY");
  Flags flags("camwarpd", "Turns the camera frames on a bus into model tensors. SIGHUP reloads the rig.");
  flags.add("--config", "RIG", &config, "The rig file, or the name of a ready-made rig", Flags::Need::kRequired);
  flags.add("--bus", "DIR", &bus, kBusHelp);
  flags.add("--backend", "NAME", &backend, kBackendHelp);
  flags.add("--state-dir", "DIR", &state_dir, "Where live calibrations are saved (default: $STATE_DIRECTORY, if set)");
  if (flags.parse(argc, argv)) run_daemon({config, bus, backend, state_dir, cache_directory()});
  return 0;
}

}  // namespace
}  // namespace camwarp

int main(int argc, char** argv) {
  return camwarp::run_main("camwarpd", [&] { return camwarp::run(argc, argv); });
}
