#include <system_error>

#include "tools/python/native/bindings.h"

namespace camwarp::python {

Borrowed::Borrowed(nb::handle array, int access) {
  if (PyObject_GetBuffer(array.ptr(), &view_, access) != 0) throw nb::python_error();
  auto length = static_cast<size_t>(view_.len);
  if (PyBuffer_IsContiguous(&view_, 'C') == 0) {
    if (view_.ndim != 2 || view_.itemsize != 1 || view_.strides[1] != 1 || view_.strides[0] < view_.shape[1]) {
      PyBuffer_Release(&view_);
      refuse("the array's rows must each be contiguous, and in order");
    }
    row_stride_ = static_cast<size_t>(view_.strides[0]);
    length = row_stride_ * static_cast<size_t>(view_.shape[0] - 1) + static_cast<size_t>(view_.shape[1]);
  }
  bytes_ = {static_cast<uint8_t*>(view_.buf), length};
}

FrameLayout Borrowed::frame_layout(Size size, PixelFormat format) const {
  FrameLayout layout = FrameLayout::packed(size, format);
  if (row_stride_ != 0) {
    if (format == PixelFormat::kI420) refuse("an I420 frame must be contiguous");
    layout.planes = {{{0, row_stride_}, {row_stride_ * static_cast<size_t>(size.height), row_stride_}}};
  }
  layout.check(bytes_.size());
  return layout;
}

nb::dict to_python(const TensorInfo& info) {
  nb::list sources, calibrations;
  for (const TensorSource& source : info.sources) {
    sources.append(nb::make_tuple(source.camera, source.history, source.frame_id, source.capture_ns, source.publish_ns,
                                  source.calibration_id));
  }
  for (const Calibration& each : info.calibrations) {
    calibrations.append(nb::make_tuple(each.camera, each.id, each.rpy_rad, each.position_m));
  }
  nb::dict fields;
  fields["output"] = info.output;
  fields["shape"] = info.shape;
  fields["dtype"] = to_text(name_of(info.dtype));
  fields["layout"] = info.layout;
  fields["run_id"] = info.run_id;
  fields["set"] = info.set;
  fields["set_number"] = info.set_number;
  fields["skew_ns"] = info.skew_ns;
  fields["sequence"] = info.sequence;
  fields["publish_ns"] = info.publish_ns;
  fields["sources"] = sources;
  fields["missing_cameras"] = info.missing_cameras;
  fields["calibrations"] = calibrations;
  return fields;
}

nb::tuple to_python(Tensor&& tensor) {
  return nb::make_tuple(to_python(tensor.info), to_array(std::move(tensor.bytes)));
}

nb::object to_text(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

Calibration to_calibration(const std::string& camera, nb::handle pose, uint64_t id) {
  return {.camera = camera,
          .id = id,
          .rpy_rad = nb::cast<std::array<double, 3>>(pose.attr("rpy_rad")),
          .position_m = nb::cast<std::optional<std::array<double, 3>>>(pose.attr("position_m"))};
}

}  // namespace camwarp::python

NB_MODULE(_native, module) {
  using namespace camwarp;
  using namespace camwarp::python;

  // Pipelines and readers are often globals, which live until the process ends.
  nb::set_leak_warnings(false);
  module.attr("VERSION") = CAMWARP_VERSION;

  PyObject* input_error = PyErr_NewExceptionWithDoc(
      "camwarp.InputError", "A bad rig, file or argument. The message names the cause.", PyExc_ValueError, nullptr);
  module.attr("InputError") = nb::handle(input_error);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* input_error_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const InputError& error) {
          PyErr_SetObject(static_cast<PyObject*>(input_error_type), to_text(error.what()).ptr());
        } catch (const std::system_error& error) {
          PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code().value(), to_text(error.what())).ptr());
        }
      },
      input_error);

  // For what a child of fork() has inherited: its threads and sockets are the parent's, and must not be touched.
  module.def("never_destroy", [](nb::handle object) { object.inc_ref(); });

  bind_rig(module);
  bind_pipeline(module);
  bind_batch(module);
  bind_recordings(module);
  bind_bus(module);
}
