#include <map>

#include "common/error.h"
#include "selfdrive/pipeline/pipeline.h"
#include "selfdrive/recordings/cwlog/log_reader.h"
#include "selfdrive/recordings/cwlog/recorded_tensors.h"
#include "selfdrive/recordings/offline_run.h"
#include "selfdrive/recordings/route/route_files.h"
#include "selfdrive/recordings/tensor_files.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

// The tensors that `camwarp warp` would write: made from frames, or else as a log recorded them.
class Reader {
 public:
  Reader(const nb::bytes& path, const std::vector<nb::bytes>& inputs, const Rig* rig, const std::string& config,
         bool scale, std::optional<double> rate_hz, std::optional<int64_t> segment, const std::string& start,
         std::optional<int64_t> frames, bool recorded) {
    RecordingOptions options{.path = to_string(path),
                             .config = config,
                             .rig = rig ? std::optional(*rig) : std::nullopt,
                             .scale = scale,
                             .rate_hz = rate_hz,
                             .segment = segment,
                             .start = start,
                             .frames = frames};
    for (const nb::bytes& input : inputs) options.inputs.push_back(to_string(input));

    const nb::gil_scoped_release unlocked;
    options.check();
    if (recorded || (!rig && config.empty() && is_log_without_frames(options.path))) {
      rig_ = parse_rig(rig_text(recorded_.emplace(options).log().first_rig()));
    } else {
      rig_ = run_.emplace(open_recording(options)).recording().rig();
    }
  }

  Rig rig() const { return rig_; }

  nb::object next() {
    Tensor tensor;
    bool found = false;
    {
      const nb::gil_scoped_release unlocked;
      found = take(tensor);
    }
    return found ? nb::object(to_python(std::move(tensor))) : nb::none();
  }

  // Writes the rest as the command does. Returns the count of each of `outputs`.
  std::vector<int64_t> save(const nb::bytes& folder, const std::vector<std::string>& outputs) {
    const std::string path = to_string(folder);
    const nb::gil_scoped_release unlocked;
    std::map<std::string, TensorFiles> files;
    for (const std::string& name : outputs) files.try_emplace(name, path, name);
    for (Tensor tensor; take(tensor);) {
      const auto found = files.find(tensor.info.output);
      if (found != files.end()) found->second.append(tensor.info, tensor.bytes);
      const nb::gil_scoped_acquire for_ctrl_c;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    for (auto& [name, file] : files) file.commit();
    std::vector<int64_t> counts;
    for (const std::string& name : outputs) counts.push_back(files.at(name).count());
    return counts;
  }

  nb::list problems() {
    nb::list texts;
    for (const std::string& problem :
         (run_ ? run_->recording().problems() : recorded_->log().reader().problems()).list()) {
      texts.append(to_text(problem));
    }
    return texts;
  }

  // (source, reason, count) of the frames that went into no tensor.
  nb::list dropped() const {
    nb::list counts;
    for (int source = 0; run_ && source < std::ssize(rig_.sources); ++source) {
      const SourceStats& stats = run_->pipeline().stats(source);
      for (size_t reason = 0; reason < kDropNames.size(); ++reason) {
        if (stats.drops[reason] == 0) continue;
        counts.append(nb::make_tuple(rig_.sources[source].name, to_text(kDropNames[reason]), stats.drops[reason]));
      }
    }
    return counts;
  }

 private:
  bool take(Tensor& tensor) { return run_ ? run_->next(tensor) : recorded_->next(tensor); }

  std::optional<OfflineRun> run_;
  std::optional<RecordedTensors> recorded_;
  Rig rig_;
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
