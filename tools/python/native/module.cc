#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <system_error>
#include <thread>

#include "tools/python/native/bindings.h"

namespace camwarp::python {
namespace {

std::atomic<int> unlocked_threads;

// Runs once Python has ended and before the libraries' destructors do, which those threads may still be using. Their
// calls are short, unless they wait for a live input.
void await_unlocked_threads() {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 1s;
  while (unlocked_threads > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
}

nb::list to_tuples(const std::vector<TensorSource>& sources) {
  nb::list tuples;
  for (const TensorSource& source : sources) {
    tuples.append(nb::make_tuple(source.camera, source.history, source.frame_id, source.capture_ns, source.publish_ns,
                                 source.calibration_id, source.end_ns, source.frozen));
  }
  return tuples;
}

}  // namespace

Unlocked::Unlocked() { release(); }
Unlocked::~Unlocked() { acquire(); }

void Unlocked::check_signals() {
  acquire();
  const std::exception_ptr raised = PyErr_CheckSignals() != 0 ? std::make_exception_ptr(nb::python_error()) : nullptr;
  release();
  if (raised) std::rethrow_exception(raised);
}

void Unlocked::release() {
  ++unlocked_threads;
  state_ = PyEval_SaveThread();
}

void Unlocked::acquire() {
  --unlocked_threads;
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    while (true) pause();
  }
}

nb::dict to_python(const TensorInfo& info) {
  nb::list calibrations;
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
  fields["sources"] = to_tuples(info.sources);
  fields["missing_sources"] = to_tuples(info.missing_sources);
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

View to_view(const Rig& rig, const RigOutput& output, nb::handle changes) {
  ViewChanges keys;
  for (const auto [key, value] : nb::cast<nb::dict>(changes)) {
    ViewValue& entry = keys[nb::cast<std::string>(key)];
    if (nb::isinstance<nb::bool_>(value)) {
      entry = nb::cast<bool>(value);
    } else if (nb::isinstance<nb::str>(value)) {
      entry = nb::cast<std::string>(value);
    } else {
      entry = nb::cast<std::vector<double>>(value);
    }
  }
  return keys.empty() ? output.view : changed_view(rig, output, keys);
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

  Py_AtExit(await_unlocked_threads);
  pthread_atfork(nullptr, nullptr, [] { unlocked_threads = 0; });

  bind_arrays(module);
  bind_rig(module);
  bind_pipeline(module);
  bind_batch(module);
  bind_images(module);
  bind_recordings(module);
  bind_bus(module);
  bind_bags(module);
  bind_footage(module);
}
