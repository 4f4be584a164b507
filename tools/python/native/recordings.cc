#include <nanobind/stl/tuple.h>

#include <tuple>

#include "selfdrive/recordings/play/open.h"
#include "selfdrive/recordings/route/route_files.h"
#include "selfdrive/recordings/save_tensors.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

// (camera, files, track)
using GivenInput = std::tuple<std::string, std::vector<nb::bytes>, std::optional<int>>;

void make_options(RecordingOptions* options, const nb::bytes& path, const std::vector<GivenInput>& inputs,
                  const Rig* rig, const std::string& config, bool scale, std::optional<double> rate_hz,
                  std::optional<int64_t> segment, int64_t start_frame, int64_t start_ns, std::optional<int64_t> frames,
                  std::vector<std::string> outputs) {
  new (options) RecordingOptions{.path = to_string(path),
                                 .config = config,
                                 .rig = rig != nullptr ? std::optional(*rig) : std::nullopt,
                                 .scale = scale,
                                 .rate_hz = rate_hz,
                                 .segment = segment,
                                 .start = {start_frame, start_ns},
                                 .frames = frames,
                                 .outputs = std::move(outputs)};
  for (const auto& [camera, files, track] : inputs) {
    Input& input = options->inputs.emplace_back(Input{.camera = camera, .track = track});
    for (const nb::bytes& file : files) input.files.push_back(to_string(file));
  }
}

// The tensors that `camwarp warp` would write: made from frames, or else as a log recorded them.
class Reader {
 public:
  Reader(RecordingOptions options, bool recorded) : options_(std::move(options)) {
    const Unlocked unlocked;
    tensors_ = open_tensors(options_, recorded);
    rig_text_ = tensors_->rig().text;
  }

  Rig rig() const { return tensors_->rig(); }
  bool rig_may_change() const { return tensors_->rig_may_change(); }
  int rig_changes() const { return rig_changes_; }

  nb::object next() {
    Tensor tensor;
    bool found = false;
    {
      const Unlocked unlocked;
      found = tensors_->next(tensor);
      note_rig();
    }
    return found ? nb::object(to_python(std::move(tensor))) : nb::none();
  }

  // Writes the rest as the command does. Returns (output, count) of each file.
  nb::list save(const nb::bytes& folder) {
    const std::string path = to_string(folder);
    std::vector<SavedFile> files;
    {
      Unlocked unlocked;
      files = save_tensors(*tensors_, options_, path, [&](const Headway&) {
        note_rig();
        unlocked.check_signals();
      });
    }
    nb::list counts;
    for (const SavedFile& file : files) counts.append(nb::make_tuple(file.output, file.count));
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
  void note_rig() {
    if (!tensors_->rig_may_change() || tensors_->rig().text == rig_text_) return;
    rig_text_ = tensors_->rig().text;
    ++rig_changes_;
  }

  RecordingOptions options_;
  std::unique_ptr<TensorReader> tensors_;
  RigText rig_text_;
  int rig_changes_ = 0;
};

const char* kind_of(const nb::bytes& path) {
  switch (kind_of_recording(to_string(path))) {
    case RecordingKind::kLog:
      return "log";
    case RecordingKind::kBag:
      return "bag";
    case RecordingKind::kRoute:
      return "route";
    case RecordingKind::kOther:
      break;
  }
  return "video";
}

// Its name, and (number, files) of each segment.
nb::tuple route_segments(const nb::bytes& path) {
  const RouteFiles route = find_route(to_string(path));
  nb::list segments;
  for (const RouteSegment& segment : route.segments) {
    nb::list files;
    for (const std::filesystem::path& file : RouteFiles{route.name, {segment}}.files()) files.append(to_bytes(file));
    segments.append(nb::make_tuple(segment.number, files));
  }
  return nb::make_tuple(to_text(route.name), segments);
}

}  // namespace

void bind_recordings(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<RecordingOptions>(module, "ReadOptions")
      .def("__init__", &make_options, "path"_a, "inputs"_a, "rig"_a.none(), "config"_a, "scale"_a, "rate_hz"_a.none(),
           "segment"_a.none(), "start_frame"_a, "start_ns"_a, "frames"_a.none(), "outputs"_a);
  nb::class_<Reader>(module, "Reader")
      .def(nb::init<RecordingOptions, bool>())
      .def("rig", &Reader::rig)
      .def("rig_may_change", &Reader::rig_may_change)
      .def("rig_changes", &Reader::rig_changes)
      .def("next", &Reader::next)
      .def("save", &Reader::save)
      .def("problems", &Reader::problems)
      .def("dropped", &Reader::dropped);
  module.def("kind_of_recording", &kind_of);
  module.def("is_route_file", [](const nb::bytes& path) { return is_route_file(to_string(path)); });
  module.def("recorded_rig", [](const nb::bytes& path) { return parse_rig(recorded_rig(to_string(path))); });
  module.def("route_segments", &route_segments);
}

}  // namespace camwarp::python
