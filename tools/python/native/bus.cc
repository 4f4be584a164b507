#include <algorithm>

#include "msgs/calibrations.h"
#include "msgs/frames.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

class FrameWriter {
 public:
  FrameWriter(const nb::bytes& bus, const std::string& name, int width, int height, const std::string& format,
              int slots, bool lossless)
      : layout_(FrameLayout::packed({width, height}, named<PixelFormat>(kPixelFormatNames, "pixel format", format))),
        publisher_(Bus(to_string(bus)), name, layout_, {.slots = slots, .lossless = lossless}) {}

  void publish(nb::handle array, uint64_t frame_id, int64_t capture_ns) {
    const Borrowed frame(array, Borrowed::kRows);
    const FrameLayout given = frame.frame_layout(layout_.size, layout_.format);
    const nb::gil_scoped_release unlocked;
    const std::span<uint8_t> slot = publisher_.begin();
    for (int plane = 0; plane < layout_.plane_count(); ++plane) {
      const PlaneLayout &from = given.planes[plane], &to = layout_.planes[plane];
      for (int row = 0; row < layout_.rows(plane); ++row) {
        std::copy_n(&frame.bytes()[from.offset + row * from.stride], layout_.row_bytes(plane),
                    &slot[to.offset + row * to.stride]);
      }
    }
    publisher_.publish({.frame_id = frame_id, .capture_ns = capture_ns});
  }

  uint64_t attach(const std::string& camera, nb::handle pose) {
    return publisher_.attach_calibration(to_calibration(camera, pose, 0));
  }
  bool wait_for_daemon(int ms) { return publisher_.wait_for_daemon(Timeout(ms)); }
  bool wait_for_room(int ms) { return publisher_.wait_for_room(Timeout(ms)); }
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

 private:
  CalibrationPublisher publisher_;
};

class TensorReader {
 public:
  // `address` is empty for a bus on this machine.
  TensorReader(const nb::bytes& bus, const std::vector<std::string>& outputs, bool every, int64_t max_age_ms,
               const std::string& address, const nb::bytes& server_key, const nb::bytes& client_key)
      : subscriber_([&] {
          const TensorSubscriberOptions options = {every ? Delivery::kEvery : Delivery::kNewest, Timeout(max_age_ms)};
          if (address.empty()) return SetSubscriber(Bus(to_string(bus)), outputs, options);
          const RemoteBus remote = {address, to_string(server_key), to_string(client_key)};
          std::vector<TensorSubscriber> members;
          for (const std::string& output : outputs) members.emplace_back(remote, output, options);
          return SetSubscriber(std::move(members));
        }()) {}
  TensorReader(const TensorReader&) = delete;

  // Empty at the timeout and at the end.
  nb::list receive(int ms) {
    std::vector<Tensor> tensors;
    {
      const nb::gil_scoped_release unlocked;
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

}  // namespace

void bind_bus(nb::module_& module) {
  using namespace nb::literals;
  using Text = const std::string&;
  using Path = const nb::bytes&;
  nb::class_<FrameWriter>(module, "FrameWriter")
      .def(nb::init<Path, Text, int, int, Text, int, bool>())
      .def("publish", &FrameWriter::publish)
      .def("attach", &FrameWriter::attach)
      .def("wait_for_daemon", &FrameWriter::wait_for_daemon, WithoutGil())
      .def("wait_for_room", &FrameWriter::wait_for_room, WithoutGil())
      .def("finish", &FrameWriter::finish, WithoutGil());
  nb::class_<PoseWriter>(module, "PoseWriter")
      .def(nb::init<Path>())
      .def("publish", &PoseWriter::publish, "camera"_a, "pose"_a, "from_capture_ns"_a.none());
  nb::class_<TensorReader>(module, "TensorReader")
      .def(nb::init<Path, const std::vector<std::string>&, bool, int64_t, Text, Path, Path>())
      .def("receive", &TensorReader::receive)
      .def("ended", &TensorReader::ended)
      .def("has_publisher", &TensorReader::has_publisher)
      .def("dropped", &TensorReader::counts);
}

}  // namespace camwarp::python
