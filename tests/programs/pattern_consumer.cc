// Prints a line of JSON for each tensor. `correct` is for outputs that copy one camera: nv12 with history [-1, 0].

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdio>

#include "common/error.h"
#include "common/flags.h"
#include "common/hash.h"
#include "common/json.h"
#include "msgs/status.h"
#include "msgs/tensors.h"
#include "selfdrive/pipeline/tensor_geometry.h"
#include "tests/programs/test_pattern.h"

namespace camwarp {
namespace {

bool is_correct(const Tensor& tensor) {
  const TensorInfo& info = tensor.info;
  if (info.shape.size() != 3 || info.shape[0] != 2 || info.sources.empty()) return false;
  const TensorSource &oldest = info.sources.front(), &newest = info.sources.back();
  if (newest.history != 0 || oldest.stream_id != newest.stream_id || oldest.capture_ns > newest.capture_ns)
    return false;

  const uint8_t* byte = tensor.bytes.data();
  for (const int offset : {-1, 0}) {
    const TensorSource& source = offset == 0 ? newest : oldest;
    const TestPattern pattern(source.camera, source.frame_id, source.capture_ns);
    for (int64_t row = 0; row < info.shape[1]; ++row) {
      for (int64_t x = 0; x < info.shape[2]; ++x) {
        if (*byte++ != (source.history == offset ? pattern.at(x, row) : 0)) return false;
      }
    }
  }
  return true;
}

// The valid mask as digits, and the camera and pixel that the output's pixel (4, 4) shows.
Json geometry_json(StatusSubscriber& daemon, const TensorInfo& info) {
  const RunningRig* running = daemon.wait_for_rig(Timeout(30'000));
  if (running == nullptr || running->run_id != info.run_id) return {};
  const Rig rig = rig_of(*running);
  const TensorGeometry geometry(rig, info);
  std::string mask;
  for (const uint8_t valid : geometry.valid_mask()) mask += valid != 0 ? '1' : '0';
  const CameraPoint point = geometry.to_camera_pixels(std::vector<Vec2>{{4, 4}})[0].value();
  return {{"mask", mask}, {"camera", rig.cameras[point.camera].name}, {"pixel", point.pixel}};
}

void print(const Tensor& tensor, bool correct, uint64_t count, const Json& geometry) {
  const TensorInfo& info = tensor.info;
  Json sources = Json::array();
  for (const TensorSource& source : info.sources) {
    sources.push_back({{"camera", source.camera},
                       {"history", source.history},
                       {"stream", source.stream_id},
                       {"id", source.frame_id},
                       {"capture_ns", source.capture_ns},
                       {"end_ns", source.end_ns},
                       {"age_ns", info.publish_ns - source.publish_ns}});
  }
  const Json line = {{"count", count},
                     {"correct", correct},
                     {"hash", hash_bytes(tensor.bytes)},
                     {"run", info.run_id},
                     {"stream", info.stream_id},
                     {"set", info.set_number},
                     {"calibration", info.calibrations[0].id},
                     {"missing", info.missing_cameras},
                     {"sources", sources},
                     {"geometry", geometry}};
  fmt::print("{}\n", json_text(line));
  std::fflush(stdout);
}

int run(int argc, char** argv) {
  std::string bus, output;
  int sample = 1;
  bool every = false, with_geometry = false;
  Flags flags("pattern_consumer", "A consumer for tests.");
  flags.add("--bus", "DIR", &bus, "");
  flags.add("--output", "NAME", &output, "");
  flags.add("--sample", "N", &sample, "Prints only one in N of the correct tensors");
  flags.add("--every", "", &every, "Takes every tensor, and ends with the stream");
  flags.add("--geometry", "", &with_geometry, "Also prints what the pixels show");
  if (!flags.parse(argc, argv)) return 0;

  TensorSubscriber subscriber(Bus(bus), output, {.delivery = every ? Delivery::kEvery : Delivery::kNewest});
  std::optional<StatusSubscriber> daemon;
  if (with_geometry) daemon.emplace(Bus(bus));
  fmt::print(stderr, "subscribed\n");
  Tensor tensor;
  for (uint64_t count = 0; !every || !subscriber.ended();) {
    if (!subscriber.receive(tensor, Timeout(1000))) continue;
    const bool correct = is_correct(tensor);
    if (++count % sample == 0 || !correct) {
      print(tensor, correct, count, daemon ? geometry_json(*daemon, tensor.info) : Json());
    }
  }
  return 0;
}

}  // namespace
}  // namespace camwarp

int main(int argc, char** argv) {
  return camwarp::run_main("pattern_consumer", [&] { return camwarp::run(argc, argv); });
}
