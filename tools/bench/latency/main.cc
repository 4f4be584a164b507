// Measures camwarpd as it really runs, from a frame's publication to its tensor's arrival in another process.

#include "common/error.h"
#include "common/flags.h"
#include "tools/bench/latency/measure.h"

namespace camwarp {
namespace {

int run(int argc, char** argv) {
  Options options;
  std::string name = "driving";
  Flags flags("camwarp_latency", "Measures the camwarpd beside this program.");
  flags.add("--case", "NAME", &name, "driving (default), neighbour or six");
  flags.add("--seconds", "N", &options.seconds, "How long each row is measured (default: 30)");
  flags.add("--backend", "NAME", &options.backend, "The daemon's and the bare warp's (default: cpu)");
  flags.add("--history", "", &options.history, "driving and six: history [-4, 0], which the bare warp does not keep");
  flags.add("--interpolation", "NAME", &options.interpolation, "six: as in a rig (default: bilinear)");
  if (!flags.parse(argc, argv)) return 0;
  if (options.seconds < 1 || options.seconds > 3600) refuse("--seconds must be 1 to 3600");

  if (name == "driving") {
    measure_driving(options);
  } else if (name == "neighbour") {
    measure_neighbour(options);
  } else if (name == "six") {
    measure_six(options);
  } else {
    refuse("--case must be driving, neighbour or six");
  }
  return 0;
}

}  // namespace
}  // namespace camwarp

int main(int argc, char** argv) {
  return camwarp::run_main("camwarp_latency", [&] { return camwarp::run(argc, argv); });
}
