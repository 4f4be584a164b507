// Prints a line of JSON for each tensor. `correct` is for outputs that copy one camera: nv12 with history [-1, 0].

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
std::string geometry_json(StatusSubscriber& daemon, const TensorInfo& info) {
  const RunningRig* running = daemon.wait_for_rig(Timeout(30'000));
  if (running == nullptr || running->run_id != info.run_id) return "null";
  const Rig rig = rig_of(*running);
  const TensorGeometry geometry(rig, info);
  std::string mask;
  for (const uint8_t valid : geometry.valid_mask()) mask += valid != 0 ? '1' : '0';
  const CameraPoint point = geometry.to_camera_pixels(std::vector<Vec2>{{4, 4}})[0].value();
  return fmt::format(R"({{"mask":"{}","camera":"{}","pixel":{}}})", mask, rig.cameras[point.camera].name,
                     json_array(point.pixel, json_number));
}

void print(const Tensor& tensor, bool correct, uint64_t count, const std::string& geometry) {
  const TensorInfo& info = tensor.info;
  const auto source_json = [&](const TensorSource& source) {
    return fmt::format(R"({{"camera":"{}","history":{},"stream":{},"id":{},"capture_ns":{},"age_ns":{}}})",
                       source.camera, source.history, source.stream_id, source.frame_id, source.capture_ns,
                       info.publish_ns - source.publish_ns);
  };
  fmt::print(R"({{"count":{},"correct":{},"hash":{},"run":{},"stream":{},"set":{},"calibration":{},"missing":{},)"
             R"("sources":{},"geometry":{}}})"
             "\n",
             count, correct, hash_bytes(tensor.bytes), info.run_id, info.stream_id, info.set_number,
             info.calibrations[0].id, json_array(info.missing_cameras, json_string),
             json_array(info.sources, source_json), geometry);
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
      print(tensor, correct, count, daemon ? geometry_json(*daemon, tensor.info) : "null");
    }
  }
  return 0;
}

}  // namespace
}  // namespace camwarp

int main(int argc, char** argv) {
  return camwarp::run_main("pattern_consumer", [&] { return camwarp::run(argc, argv); });
}
