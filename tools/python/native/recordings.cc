#include <cmath>

#include "common/error.h"
#include "selfdrive/recordings/cwlog/log_reader.h"
#include "selfdrive/recordings/play/open.h"
#include "selfdrive/recordings/route/route_files.h"
#include "selfdrive/recordings/save_tensors.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

// The tensors that `camwarp warp` would write: made from frames, or else as a log recorded them.
class Reader {
 public:
  Reader(const nb::bytes& path, const std::vector<nb::bytes>& inputs, const Rig* rig, const std::string& config,
         bool scale, std::optional<double> rate_hz, std::optional<int64_t> segment, const std::string& start,
         std::optional<int64_t> frames, bool recorded) {
    options_ = {.path = to_string(path),
                .config = config,
                .rig = rig ? std::optional(*rig) : std::nullopt,
                .scale = scale,
                .rate_hz = rate_hz,
                .segment = segment,
                .frames = frames};
    if (start.ends_with('s')) options_.start.time_ns = std::llround(std::stod(start) * 1e9);
    if (!start.empty() && !start.ends_with('s')) options_.start.frame = std::stoll(start);
    for (const nb::bytes& input : inputs) {
      const std::string text = to_string(input);
      options_.inputs.push_back({text.substr(0, text.find('=')), {text.substr(text.find('=') + 1)}});
    }

    const nb::gil_scoped_release unlocked;
    tensors_ = open_tensors(options_, recorded);
  }

  Rig rig() const { return tensors_->rig(); }

  nb::object next() {
    Tensor tensor;
    bool found = false;
    {
      const nb::gil_scoped_release unlocked;
      found = tensors_->next(tensor);
    }
    return found ? nb::object(to_python(std::move(tensor))) : nb::none();
  }

  // Writes the rest as the command does. Returns the count of each of `outputs`.
  std::vector<int64_t> save(const nb::bytes& folder, const std::vector<std::string>& outputs) {
    const std::string path = to_string(folder);
    const nb::gil_scoped_release unlocked;
    options_.outputs = outputs;
    const std::vector<SavedFile> files = save_tensors(*tensors_, options_, path, [](const Headway&) {
      const nb::gil_scoped_acquire for_ctrl_c;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
    std::vector<int64_t> counts(outputs.size());
    for (const SavedFile& file : files)
      counts.at(std::ranges::find(outputs, file.output) - outputs.begin()) += file.count;
    return counts;
  }

  nb::list problems() {
    nb::list texts;
    for (const std::string& problem : tensors_->problems().list()) {
      texts.append(to_text(problem));
    }
    return texts;
  }

  // (source, reason, count) of the frames that went into no tensor.
  nb::list dropped() const {
    nb::list counts;
    for (const DroppedFrames& drops : tensors_->dropped()) {
      counts.append(nb::make_tuple(drops.source, to_text(drops.reason), drops.count));
    }
    return counts;
  }

 private:
  RecordingOptions options_;
  std::unique_ptr<TensorReader> tensors_;
};

nb::tuple route_segments(const nb::bytes& path) {
  if (is_log(to_string(path))) refuse("{} is a camwarp log; only a route is read by segment", to_string(path));
  const RouteFiles route = find_route(to_string(path));
  std::vector<int> numbers;
  for (const RouteSegment& segment : route.segments) numbers.push_back(segment.number);
  return nb::make_tuple(to_text(route.name), numbers);
}

}  // namespace

void bind_recordings(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Reader>(module, "Reader")
      .def(nb::init<const nb::bytes&, const std::vector<nb::bytes>&, const Rig*, const std::string&, bool,
                    std::optional<double>, std::optional<int64_t>, const std::string&, std::optional<int64_t>, bool>(),
           "path"_a, "inputs"_a, "rig"_a.none(), "config"_a, "scale"_a, "rate_hz"_a.none(), "segment"_a.none(),
           "start"_a, "frames"_a.none(), "recorded"_a)
      .def("rig", &Reader::rig)
      .def("next", &Reader::next)
      .def("save", &Reader::save)
      .def("problems", &Reader::problems)
      .def("dropped", &Reader::dropped);
  module.def("is_log", [](const nb::bytes& path) { return is_log(to_string(path)); });
  module.def("route_segments", &route_segments);
}

}  // namespace camwarp::python
