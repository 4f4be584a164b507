#include "msgs/calibrations.h"
#include "msgs/frames.h"
#include "msgs/status.h"
#include "selfdrive/rig/running_rig.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

class FrameWriter {
 public:
  FrameWriter(const nb::bytes& bus, const std::string& name, int width, int height, const std::string& format,
              int slots, bool lossless, bool replayed)
      : layout_(FrameLayout::packed({width, height}, to_format(format))),
        publisher_(Bus(to_string(bus)), name, layout_, {.slots = slots, .lossless = lossless, .replayed = replayed}) {}

  void publish(nb::handle arrays, uint64_t frame_id, int64_t capture_ns, int64_t end_ns) {
    const BorrowedFrame frame(arrays, layout_);
    const Unlocked unlocked;
    frame.copy_to(publisher_.begin());
    publisher_.publish({.frame_id = frame_id, .capture_ns = capture_ns, .end_ns = end_ns});
  }

  void restart(int width, int height, const std::string& format) {
    const FrameLayout layout = FrameLayout::packed({width, height}, to_format(format));
    publisher_.restart(layout);
    layout_ = layout;
  }

  void promise_nothing_before(int64_t capture_ns) { publisher_.promise_nothing_before(capture_ns); }
  uint64_t attach(const std::string& camera, nb::handle pose) {
    return publisher_.attach_calibration(to_calibration(camera, pose, 0));
  }
  bool wait_for_daemon(int ms) { return publisher_.wait_for_daemon(Timeout(ms)); }
  bool wait_for_room(int ms) { return publisher_.wait_for_room(Timeout(ms)); }
  bool wait_until_read(int ms) { return publisher_.wait_until_read(Timeout(ms)); }
  bool finish(int ms) { return publisher_.finish(Timeout(ms)); }

 private:
  FrameLayout layout_;
  FramePublisher publisher_;
};

class PoseWriter {
 public:
  explicit PoseWriter(const nb::bytes& bus) : publisher_(Bus(to_string(bus))) {}

  uint64_t publish(const std::string& camera, nb::handle pose, std::optional<int64_t> from_capture_ns) {
    Calibration calibration = to_calibration(camera, pose, 0);
    calibration.from_capture_ns = from_capture_ns.value_or(kAtOnce);
    return publisher_.publish(calibration);
  }
  void reset(const std::string& camera) { publisher_.reset(camera); }

 private:
  CalibrationPublisher publisher_;
};

class SetReader {
 public:
  // `address` is empty for a bus on this machine.
  SetReader(const nb::bytes& bus, const std::vector<std::string>& outputs, bool every, int64_t max_age_ms,
            const std::string& address, const nb::bytes& server_key, const nb::bytes& client_key)
      : subscriber_([&] {
          const TensorSubscriberOptions options = {every ? Delivery::kEvery : Delivery::kNewest, Timeout(max_age_ms)};
          if (address.empty()) return SetSubscriber(Bus(to_string(bus)), outputs, options);
          const RemoteBus remote = {address, to_string(server_key), to_string(client_key)};
          std::vector<TensorSubscriber> members;
          for (const std::string& output : outputs) members.emplace_back(remote, output, options);
          return SetSubscriber(std::move(members));
        }()) {}
  SetReader(const SetReader&) = delete;

  // Empty at the timeout and at the end.
  nb::list receive(int ms) {
    std::vector<Tensor> tensors;
    {
      const Unlocked unlocked;
      if (!subscriber_.receive(tensors, Timeout(ms))) tensors.clear();
    }
    nb::list received;
    for (Tensor& tensor : tensors) received.append(to_python(std::move(tensor)));
    return received;
  }

  bool ended() const { return subscriber_.ended(); }
  bool has_publisher() const { return subscriber_.has_publisher(); }

  nb::dict counts() const {
    const auto total = [this](uint64_t StreamCounts::* count) {
      uint64_t sum = 0;
      for (const TensorSubscriber& member : subscriber_.members()) sum += member.counts().*count;
      return sum;
    };
    nb::dict counts;
    counts["skipped"] = total(&StreamCounts::skipped);
    counts["lost"] = total(&StreamCounts::lost);
    counts["overwritten"] = total(&StreamCounts::overwritten);
    counts["stale"] = total(&StreamCounts::stale);
    counts["malformed"] = total(&StreamCounts::malformed);
    counts["bad_ring"] = total(&StreamCounts::bad_ring);
    counts["unpaired"] = subscriber_.unpaired();
    return counts;
  }

 private:
  SetSubscriber subscriber_;
};

class RigReader {
 public:
  explicit RigReader(const nb::bytes& bus) : subscriber_(Bus(to_string(bus))) {}

  std::optional<Rig> wait(int ms) {
    const RunningRig* running = subscriber_.wait_for_rig(Timeout(ms));
    return running ? std::optional(rig_of(*running)) : std::nullopt;
  }

 private:
  StatusSubscriber subscriber_;
};

}  // namespace

void bind_bus(nb::module_& module) {
  using namespace nb::literals;
  using Text = const std::string&;
  using Path = const nb::bytes&;
  nb::class_<FrameWriter>(module, "FrameWriter")
      .def(nb::init<Path, Text, int, int, Text, int, bool, bool>())
      .def("publish", &FrameWriter::publish)
      .def("restart", &FrameWriter::restart)
      .def("promise_nothing_before", &FrameWriter::promise_nothing_before)
      .def("attach", &FrameWriter::attach)
      .def("wait_for_daemon", &FrameWriter::wait_for_daemon, WithoutGil())
      .def("wait_for_room", &FrameWriter::wait_for_room, WithoutGil())
      .def("wait_until_read", &FrameWriter::wait_until_read, WithoutGil())
      .def("finish", &FrameWriter::finish, WithoutGil());
  nb::class_<PoseWriter>(module, "PoseWriter")
      .def(nb::init<Path>())
      .def("reset", &PoseWriter::reset)
      .def("publish", &PoseWriter::publish, "camera"_a, "pose"_a, "from_capture_ns"_a.none());
  nb::class_<RigReader>(module, "RigReader").def(nb::init<Path>()).def("wait", &RigReader::wait, WithoutGil());
  nb::class_<SetReader>(module, "SetReader")
      .def(nb::init<Path, const std::vector<std::string>&, bool, int64_t, Text, Path, Path>())
      .def("receive", &SetReader::receive)
      .def("ended", &SetReader::ended)
      .def("has_publisher", &SetReader::has_publisher)
      .def("dropped", &SetReader::counts);
}

}  // namespace camwarp::python
