#include <algorithm>

#include "common/flags.h"
#include "common/log.h"
#include "common/stop_signal.h"
#include "msgs/remote.h"
#include "msgs/status.h"
#include "tools/cli/command.h"

namespace camwarp {
namespace {

// Only a warning, since a reload may yet bring the output.
void warn_of_missing_outputs(StatusSubscriber& daemon, const std::vector<std::string>& outputs) {
  for (auto update = daemon.next(); update != StatusSubscriber::Update::kNone; update = daemon.next()) {
    if (update != StatusSubscriber::Update::kRig) continue;
    for (const std::string& output : outputs) {
      if (std::ranges::count(daemon.rig()->tensor_streams, output) == 0) {
        log_warning("the daemon has no output \"{}\"", output);
      }
    }
  }
}

constexpr const char* kServeSummary = "Send outputs to another computer over TCP";

int serve(int argc, char** argv) {
  std::string bus_directory, key;
  std::vector<std::string> allowed;
  TensorServerOptions options;
  Flags flags("camwarp serve", kServeSummary);
  flags.add("--bus", "DIR", &bus_directory, kBusHelp);
  flags.add("--output", "NAME", &options.outputs, "The outputs to offer", Flags::Need::kRequired);
  flags.add("--tcp", "IP:PORT", &options.address, "Where to listen", Flags::Need::kRequired);
  flags.add("--key", "FILE.key", &key, "This server's secret key, from `camwarp keygen`");
  flags.add("--allow", "FILE.pub", &allowed, "The public keys of the clients that may connect");
  flags.add("--no-keys", "", &options.no_keys, "On loopback only: let every user of this computer connect");
  if (!flags.parse(argc, argv)) return 0;
  options.secret_key = key;
  options.allowed_clients.assign(allowed.begin(), allowed.end());

  catch_stop_signals();
  const Bus bus(bus_directory);
  TensorServer server(bus, options);
  StatusSubscriber daemon(bus);
  log_info("serving on {} {}", server.address(), key.empty() ? "to every user of this computer" : "to allowed clients");
  while (!stop_signalled()) {
    server.serve(Timeout(200));
    warn_of_missing_outputs(daemon, options.outputs);
  }
  return 0;
}

constexpr const char* kKeygenSummary = "Make a key pair for `serve` or for one of its clients";

int keygen(int argc, char** argv) {
  std::string stem;
  Flags flags("camwarp keygen", kKeygenSummary);
  flags.add("name", "NAME", &stem, "Writes NAME.key, which is secret, and NAME.pub", Flags::Need::kRequired);
  if (!flags.parse(argc, argv)) return 0;
  write_key_pair(stem);
  fmt::print("wrote {0}.key (keep it secret) and {0}.pub (give it to the other side)\n", stem);
  return 0;
}

const Command kServe("serve", kServeSummary, serve);
const Command kKeygen("keygen", kKeygenSummary, keygen);

}  // namespace
}  // namespace camwarp
