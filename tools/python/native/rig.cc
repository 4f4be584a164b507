#include "selfdrive/rig/rig.h"

#include "selfdrive/pipeline/types.h"
#include "selfdrive/rig/openpilot_rigs.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

Rig parse(const nb::bytes& name, const nb::bytes& yaml, const nb::dict& files) {
  RigText text{to_string(name), to_string(yaml)};
  for (const auto [file, content] : files) {
    text.files[to_string(nb::cast<nb::bytes>(file))] = to_string(nb::cast<nb::bytes>(content));
  }
  return parse_rig(text);
}

// The arguments of parse().
nb::tuple text_of(const Rig& rig) {
  nb::dict files;
  for (const auto& [name, content] : rig.text.files) files[to_bytes(name)] = to_bytes(content);
  return nb::make_tuple(to_bytes(rig.text.name), to_bytes(rig.text.yaml), files);
}

// (name, width, height, format) of each.
nb::list sources_of(const Rig& rig) {
  nb::list sources;
  for (const RigSource& source : rig.sources) {
    sources.append(nb::make_tuple(source.name, source.size.width, source.size.height,
                                  to_text(kPixelFormatNames[static_cast<size_t>(source.format)])));
  }
  return sources;
}

// (name, source, x, y, width, height) of each.
nb::list cameras_of(const Rig& rig) {
  nb::list cameras;
  for (const RigCamera& camera : rig.cameras) {
    const auto& [x, y, size] = camera.region;
    cameras.append(nb::make_tuple(camera.name, rig.sources[camera.source].name, x, y, size.width, size.height));
  }
  return cameras;
}

// (name, width, height, shape without history, cameras) of each.
nb::list outputs_of(const Rig& rig) {
  nb::list outputs;
  for (const RigOutput& output : rig.outputs) {
    std::vector<std::string> cameras;
    for (const int camera : output.cameras) cameras.push_back(rig.cameras[camera].name);
    const TensorFormat& format = output.format;
    outputs.append(nb::make_tuple(output.name, format.size.width, format.size.height, format.shape(), cameras));
  }
  return outputs;
}

// The metadata of each output, then of each stack.
nb::list tensors_of(const Rig& rig) {
  nb::list tensors;
  for (const TensorInfo& info : describe_tensors(rig)) tensors.append(to_python(info));
  return tensors;
}

nb::list warnings_of(const Rig& rig) {
  nb::list warnings;
  for (const std::string& warning : rig.warnings) warnings.append(to_text(warning));
  return warnings;
}

}  // namespace

void bind_rig(nb::module_& module) {
  nb::class_<Rig>(module, "Rig")
      .def("text", &text_of)
      .def("sources", &sources_of)
      .def("cameras", &cameras_of)
      .def("outputs", &outputs_of)
      .def("tensors", &tensors_of)
      .def("warnings", &warnings_of);
  module.def("load_rig", [](const nb::bytes& path) { return load_rig(to_string(path)); });
  module.def("parse_rig", &parse);
  module.def("is_ready_made",
             [](const nb::bytes& name) { return OpenpilotRig::from_name(to_string(name)).has_value(); });
  module.def("rpy_from_openpilot", [](const Vec3& rpy_rad) { return openpilot_calibration("", rpy_rad).rpy_rad; });
}

}  // namespace camwarp::python
