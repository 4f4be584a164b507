#include <nanobind/stl/map.h>

#include "common/stop_signal.h"
#include "selfdrive/recordings/play/replay.h"
#include "selfdrive/recordings/ros/bag_recording.h"
#include "selfdrive/recordings/ros/survey.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

// A Python object that may be copied and dropped without the GIL.
using Shared = std::shared_ptr<nb::object>;

Shared share(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* owned) {
            const nb::gil_scoped_acquire locked;
            delete owned;
          }};
}

ros::Type to_type(std::string_view name) { return named<ros::Type>(ros::kTypeNames, "message type", name); }

// From a camwarp._bag_salvage.Message.
ros::BagMessage to_message(nb::handle message) {
  const auto data = nb::cast<nb::bytes>(message.attr("data"));
  const auto* first = static_cast<const uint8_t*>(data.data());
  return {.topic = nb::cast<std::string>(message.attr("topic")),
          .type = to_type(nb::cast<std::string>(message.attr("type"))),
          .is_ros1 = nb::cast<bool>(message.attr("is_ros1")),
          .logged_ns = nb::cast<int64_t>(message.attr("logged_ns")),
          .bytes = {first, first + data.size()}};
}

// Over a camwarp._bag.Bag.
class PythonBag final : public ros::Bag {
 public:
  // With the GIL.
  explicit PythonBag(const nb::object& bag) : bag_(share(bag)), name_(to_string(nb::bytes(bag.attr("name")))) {
    for (const nb::handle file : bag.attr("files")) files_.emplace_back(to_string(nb::cast<nb::bytes>(file)));
    for (const auto& [topic, type] : nb::cast<std::map<std::string, std::string>>(bag.attr("topics"))) {
      topics_[topic] = to_type(type);
    }
  }

  std::string name() const override { return name_; }
  std::vector<std::filesystem::path> files() const override { return files_; }
  std::map<std::string, ros::Type> topics() const override { return topics_; }

  void select(const std::vector<std::string>& topics) override {
    const nb::gil_scoped_acquire locked;
    items_ = share(bag_->attr("read")(topics));
  }

  std::optional<ros::BagMessage> next(Problems& problems) override {
    const nb::gil_scoped_acquire locked;
    while (const nb::object item = nb::steal(PyIter_Next(items_->ptr()))) {
      if (!nb::isinstance<nb::str>(item)) return to_message(item);
      problems.report("{}", to_string(nb::bytes(item.attr("encode")("utf-8", "backslashreplace"))));
    }
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return std::nullopt;
  }

 private:
  Shared bag_;
  Shared items_;
  std::string name_;
  std::vector<std::filesystem::path> files_;
  std::map<std::string, ros::Type> topics_;
};

void read_from_bag(RecordingOptions& options, const nb::object& bag, const Rig* rig) {
  if (rig != nullptr) options.rig = *rig;
  options.open = [unread = PythonBag(bag)](const RecordingOptions& given) {
    return ros::open_bag_recording(std::make_unique<PythonBag>(unread), given);
  };
}

// For a command: it takes over the process's signals.
int64_t replay(const nb::bytes& bus, const RecordingOptions& input, std::optional<double> speed, bool lossless,
               bool loop, double timeout_s) {
  const Bus opened(to_string(bus));
  ReplayOptions options{.input = input, .speed = speed, .lossless = lossless, .timeout_s = timeout_s};
  options.input.loop = loop;
  options.input.stop = catch_stop_signals();
  const Unlocked unlocked;
  return replay_frames(opened, options);
}

}  // namespace

void bind_bags(nb::module_& native) {
  nb::module_ module = native.def_submodule("bags");
  using namespace nb::literals;
  nb::class_<ros::Survey>(module, "Survey")
      .def(nb::init<>())
      .def("wants", &ros::Survey::wants)
      .def("expect", [](ros::Survey& survey, const std::string& topic,
                        const std::string& type) { survey.expect(topic, to_type(type)); })
      .def("hear",
           [](ros::Survey& survey, nb::handle given) {
             const ros::BagMessage message = to_message(given);
             survey.hear(message.topic, message.serialized());
           })
      .def("rig", [](const ros::Survey& survey, const std::string& vehicle_frame) {
        const ros::StartingRig rig = survey.rig(vehicle_frame);
        return nb::make_tuple(rig.yaml, rig.warnings);
      });
  module.def("read_from_bag", &read_from_bag, "options"_a, "bag"_a, "rig"_a.none());
  module.def("replay", &replay, "bus"_a, "options"_a, "speed"_a.none(), "lossless"_a, "loop"_a, "timeout_s"_a);
}

}  // namespace camwarp::python
