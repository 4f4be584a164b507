#include "selfdrive/rig/rig.h"

#include "selfdrive/pipeline/tensor_spec.h"
#include "selfdrive/pipeline/types.h"
#include "selfdrive/rig/openpilot_rigs.h"
#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

Rig parse(const nb::bytes& name, const nb::bytes& yaml, const nb::dict& files, uint32_t edition) {
  RigText text{.name = to_string(name), .yaml = to_string(yaml), .edition = edition};
  for (const auto [file, content] : files) {
    text.files[to_string(nb::cast<nb::bytes>(file))] = to_string(nb::cast<nb::bytes>(content));
  }
  return parse_rig(text);
}

// The arguments of parse().
nb::tuple parts_of(const Rig& rig) {
  nb::dict files;
  for (const auto& [name, content] : rig.text.files) files[to_bytes(name)] = to_bytes(content);
  return nb::make_tuple(to_bytes(rig.text.name), to_bytes(rig.text.yaml), files, rig.text.edition);
}

// (name, width, height, format) of each.
nb::list sources_of(const Rig& rig) {
  nb::list sources;
  for (const RigSource& source : rig.sources) {
    sources.append(nb::make_tuple(source.name, source.size.width, source.size.height, to_text(name_of(source.format))));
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

// (name, width, height, shape without history, cameras, whether it goes on without a camera) of each.
nb::list outputs_of(const Rig& rig) {
  nb::list outputs;
  for (const RigOutput& output : rig.outputs) {
    std::vector<std::string> cameras;
    for (const int camera : output.cameras) cameras.push_back(rig.cameras[camera].name);
    const TensorFormat& format = output.format;
    const bool blanks = output.set >= 0 && rig.sets[output.set].on_missing == OnMissing::kBlank;
    outputs.append(nb::make_tuple(output.name, format.size.width, format.size.height, format.shape(), cameras, blanks));
  }
  return outputs;
}

// (metadata, kind, outputs) of each.
nb::list tensors_of(const Rig& rig) {
  nb::list tensors;
  for (const TensorSpec& spec : tensor_specs(rig)) {
    std::vector<std::string> outputs;
    for (const int output : spec.outputs) outputs.push_back(rig.outputs[output].name);
    const char* kind = spec.kind == TensorKind::kSide ? "side" : spec.kind == TensorKind::kStack ? "stack" : "picture";
    tensors.append(nb::make_tuple(to_python(spec.info), kind, outputs));
  }
  return tensors;
}

nb::list warnings_of(const Rig& rig) {
  nb::list warnings;
  for (const std::string& warning : rig.warnings) warnings.append(to_text(warning));
  return warnings;
}

// Roll, pitch and yaw, of a pose that was read as the body's though it may be of the optical axes.
Vec3 rpy_of(const Pose& pose, bool is_optical) {
  return calibration_of("", is_optical ? Pose::from_optical(pose.vehicle_from_body) : pose).rpy_rad;
}

}  // namespace

void bind_rig(nb::module_& module) {
  nb::class_<Rig>(module, "Rig")
      .def("text", &parts_of)
      .def("portable_yaml", [](const Rig& rig) { return to_bytes(portable_yaml(rig.text)); })
      .def("sources", &sources_of)
      .def("cameras", &cameras_of)
      .def("outputs", &outputs_of)
      .def("tensors", &tensors_of)
      .def("warnings", &warnings_of);
  module.def("load_rig", [](const nb::bytes& path) { return load_rig(to_string(path)); });
  module.def("parse_rig", &parse);
  module.attr("RIG_EDITION") = kRigEdition;
  module.def("rpy_from_quaternion", [](const std::array<double, 4>& xyzw, bool is_optical) {
    return rpy_of(Pose::from_quaternion_xyzw(xyzw), is_optical);
  });
  module.def("rpy_from_matrix",
             [](const Mat4& matrix, bool is_optical) { return rpy_of(Pose::from_matrix(matrix), is_optical); });
  module.def("is_ready_made",
             [](const nb::bytes& name) { return OpenpilotRig::from_name(to_string(name)).has_value(); });
  module.def("rpy_from_openpilot", [](const Vec3& rpy_rad) { return openpilot_calibration("", rpy_rad).rpy_rad; });
}

}  // namespace camwarp::python
